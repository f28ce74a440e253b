"""Finds out what a bag's topics hold by reading little of it: the first second of each, and the bag's last."""

from collections.abc import Iterable

from robo_datasets.sources.series.grid import SECOND
from robo_datasets.sources.series.rosbag.bag import Bag
from robo_datasets.sources.series.rosbag.definitions import Definition
from robo_datasets.sources.series.rosbag.film import NO_KEYFRAME
from robo_datasets.sources.series.rosbag.topics import Topic


def topics_of(bag: Bag) -> list[Topic]:
    topics: dict[str, Topic] = {}
    for name, definitions in sorted(bag.container.definitions.items()):
        # Two releases of a type may differ in their comments. Its longest definition is as good as any.
        definition = max(definitions, key=lambda one: (len(one.text), one), default=Definition("", "", "", b""))
        topics[name] = topic = Topic(name, definition, bag.container.counts[name])
        if len(types := sorted({one.type for one in definitions})) != 1:
            topic.fault = f"has messages of several types: {types}" if types else "has lost its messages"
    waiting = _readable(topics.values())
    while waiting:
        done = _look_at_a_second(bag, waiting)
        waiting = {name: topic for name, topic in waiting.items() if name not in done}
    for topic in _readable(topics.values()).values():
        _find_a_picture(bag, topic)
    look_from(bag, topics.values(), bag.container.end - SECOND)  # a publisher that is found late still runs then
    return list(topics.values())


def look_from(bag: Bag, topics: Iterable[Topic], start: int) -> None:
    """Looks at all of the topics' messages from a time of receipt on."""
    chosen = _readable(topics)
    for message in bag.messages(chosen, max(0, start)) if chosen else ():
        chosen[message.topic].learn(message, is_late=True)


def _readable(topics: Iterable[Topic]) -> dict[str, Topic]:
    return {topic.name: topic for topic in topics if not topic.fault}


def _look_at_a_second(bag: Bag, topics: dict[str, Topic]) -> set[str]:
    """Looks at one second from the topics' first message. Returns those that began early enough in it."""
    begun: set[str] = set()
    start = None
    for message in bag.messages(topics):
        start = message.received if start is None else start
        if message.received - start > SECOND:
            break
        if message.topic in begun or message.received - start <= SECOND / 2:
            begun.add(message.topic)
            topics[message.topic].learn(message, is_late=False)
    if not begun:
        for topic in topics.values():
            topic.fault = "has lost its messages"
    return begun or set(topics)


def _find_a_picture(bag: Bag, topic: Topic) -> None:
    """A video may begin between two keyframes, and shows nothing until the next."""

    def is_done() -> bool:
        return bool(topic.fault) or all(feed.form for feed in topic.feeds.values())

    if not topic.has_pictures or is_done():
        return
    for message in bag.messages([topic.name], topic.last_received + 1):
        topic.learn(message, is_late=False)
        if is_done():
            return
    topic.fault = NO_KEYFRAME
