"""Opens one file of a bag, in whichever format it is."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.sources.series.rosbag.storage.compression import unpack_zstd
from robo_datasets.sources.series.rosbag.storage.names import unpacked_name
from robo_datasets.sources.series.rosbag.storage.part import Part


def open_part(path: AnyPath, stack: ExitStack) -> Part:
    """Each format's libraries take long to import, so only those that are needed are."""
    name = path.name.lower()
    if name.endswith(".zstd"):
        plain = Path(stack.enter_context(TemporaryDirectory()), unpacked_name(name))
        with path.open("rb") as packed, plain.open("wb") as file:
            unpack_zstd(packed, file)
        return open_part(plain, stack)
    if name.endswith(".mcap"):
        from robo_datasets.sources.series.rosbag.storage.mcap import open_mcap

        return open_mcap(stack.enter_context(path.open("rb")))
    if name.endswith(".db3"):
        from robo_datasets.sources.series.rosbag.storage.sqlite import open_sqlite

        return open_sqlite(path, stack)
    from robo_datasets.sources.series.rosbag.storage.ros1 import open_ros1

    return open_ros1(path, stack)


@contextmanager
def naming_faults() -> Iterator[None]:
    """Each container's library has its own exceptions, and so has each decompressor."""
    try:
        yield
    except (BadEpisode, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:  # the store's refusal, not the bag's fault
            raise
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise BadEpisode(f"is not a readable bag ({cause:.300}). Copy it again, or --exclude it") from None
