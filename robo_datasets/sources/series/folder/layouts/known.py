"""What a shipped layout is: how its recordings are found, and what it says of each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from robo_datasets.core.facts import Fact
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.folder.offers import Offers
from robo_datasets.sources.series.folder.streams import Stream
from robo_datasets.sources.series.folder.takes import Take, in_folder
from robo_datasets.sources.series.recording import Layout


@dataclass(frozen=True)
class Known:
    """What its recorder says of a recording.

    Attributes:
        fps: None leaves the rate to the recording's own notes and times.
        counters: Of what was done to its steps.
        captions: Every wording of its task, in the recorder's order. Some may be blank.
    """

    layout: Layout | None = None
    task: str | None = None
    success: bool | None = None
    fps: Fact[float] | None = None
    counters: Counter[tuple[str, str]] = field(default_factory=Counter)
    captions: Sequence[str] = ()


@dataclass(frozen=True)
class Recorder:
    """A program that records folders.

    Attributes:
        find: Its recordings among an input's streams. It gives broken ones too, so that they fail by name.
        read: Mends what a recording offers where the recorder is known to need that. Raises BadEpisode.
    """

    find: Callable[[AnyPath, Sequence[Stream]], Iterable[Take]]
    read: Callable[[Offers], Known]


def takes_in_folders(folders: Iterable[str], streams: Sequence[Stream]) -> list[Take]:
    """Each folder, with the streams at any depth in it."""
    members: dict[str, list[Stream]] = defaultdict(list, {folder: [] for folder in folders})
    for stream in streams:
        folder = stream.folder
        while folder and folder not in members:
            folder = folder.rpartition("/")[0]
        if folder in members:
            members[folder].append(stream)
    return [in_folder(folder, own) for folder, own in members.items()]


def folders_down_to(offers: Offers) -> list[str]:
    """The names in a recording's whole path, since the input may begin below those that say something of it."""
    return f"{offers.root}/{offers.take.name}".rstrip("/").split("/")
