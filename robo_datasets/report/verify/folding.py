"""Reports a damaged file once, however many episodes it holds."""

from collections.abc import Sequence
from dataclasses import replace

from robo_datasets.core.problems import Problem
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.text import some_of


def once_for_each_file(problems: Sequence[Problem], root: AnyPath) -> list[Problem]:
    """An episode that fails on a video with a problem of its own is named in that problem. Paths begin at `root`."""
    distinct = list(dict.fromkeys(problems))
    episodes_in: dict[str, list[str]] = {one.episode: [] for one in distinct if one.episode.endswith(".mp4")}
    kept = []
    for one in distinct:
        video = one.message.partition(f"the video {root}/")[2].partition(".mp4 ")[0] + ".mp4"
        if video in episodes_in and video != one.episode:
            episodes_in[video].append(one.episode.partition(" (from ")[0])
        else:
            message = one.message.removeprefix(f"the video {root}/{one.episode} ")
            kept.append(replace(one, message=message.replace(f"the video {root}/", "the video ")))
    for position, one in enumerate(kept):
        if episodes := list(dict.fromkeys(episodes_in.pop(one.episode, ()))):
            kept[position] = replace(one, message=f"{one.message}. This affects {some_of(episodes)}")
    return kept
