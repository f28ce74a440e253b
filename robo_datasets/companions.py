"""Decides whether HDF5 files are read alone, or with the videos and tables beside them as a folder of files."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from robo_datasets.core.profile import ParsedProfile
from robo_datasets.core.source import Opener, Source, Wanted
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.options import InputOptions
from robo_datasets.sources.series.folder.finding import find_takes, takes_of_recorders
from robo_datasets.sources.series.folder.source import FolderSource
from robo_datasets.sources.series.folder.streams import Kind, Stream, require_content, streams_among
from robo_datasets.sources.series.guessing import guessed_profile
from robo_datasets.sources.series.hdf5.source import Hdf5Source
from robo_datasets.sources.series.media import outside_datasets
from robo_datasets.sources.series.usual import given_profile


def with_companions(folder: AnyPath, files: Sequence[str], alone: Opener) -> Opener:
    """The opener for a folder with HDF5 files. `alone` reads them without what lies beside them."""
    streams = streams_among(folder, outside_datasets(folder, files))
    if takes_of_recorders(folder, streams):
        return partial(_by_profile, alone, partial(FolderSource, folder), False)
    if all(one.is_hdf5 or one.kind is Kind.NOTES for one in streams) or not any(one.is_hdf5 for one in streams):
        return alone
    takes = find_takes(folder, files).takes
    with_others = [
        take for take in takes if any(not (one.is_hdf5 or one.kind is Kind.NOTES) for _, one in take.streams)
    ]
    if not with_others:
        return alone
    mixed = [take for take in with_others if any(one.is_hdf5 for _, one in take.streams)]
    if mixed:
        is_whole = _is_whole(folder, [one for _, one in mixed[0].streams])
    else:  # either the HDF5 files or the others are no recordings, as a calibration or a log is none
        is_whole = 2 * len(with_others) <= len(takes) or _is_whole(
            folder, [one for one in streams if not one.is_camera]
        )
    return partial(_by_profile, alone, partial(FolderSource, folder), is_whole)


def _by_profile(alone: Opener, together: Opener, is_whole: bool, options: InputOptions) -> Source:
    """Opens the usual reader, unless only the other one has the fields that the user's profile names."""
    usual = alone(options) if is_whole else together(options)
    if not (usual.format.offers_series and (profile := _users_profile(options))):
        return usual
    if profile.timing.time:
        return together(options)
    tried = (alone, together) if is_whole or profile.cameras is not None else ()
    return next((source for source in (one(options) for one in tried) if _fits(source, options)), usual)


def _users_profile(options: InputOptions) -> ParsedProfile | None:
    profile = given_profile(Wanted(options.profile), (*FolderSource.layouts, *Hdf5Source.layouts))
    return profile if profile and not (profile.keeps_every_field or profile.only_declares) else None


def _fits(source: Source, options: InputOptions) -> bool:
    with suppress(ConversionError):
        return source.format.offers_series and bool(source.narrowed(Wanted(options.profile)).info().fields)
    return False


def _is_whole(folder: AnyPath, streams: Sequence[Stream]) -> bool:
    """Whether the first HDF5 file needs nothing else, so that a video beside it only shows what the file holds."""
    path = folder / next(one.file for one in streams if one.is_hdf5)
    with suppress(BadEpisode, OSError):
        source = Hdf5Source(require_content(path), InputOptions())
        first, *others = source.items(path.name)
        with source.recordings(path.name) as recording_of:
            recording = recording_of(first)
            has_videos = any(one.is_camera for one in streams)
            has_tables = any(one.has_series and not one.is_hdf5 for one in streams)
            lacks = (has_videos and not recording.cameras()) or (
                has_tables and not guessed_profile(recording)["action"]
            )
            return bool(others or recording.layout() or recording.hint or not lacks)
    return True
