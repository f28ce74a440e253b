"""An episode's pictures as the files in its record, which may take 2 GiB."""

import math
from collections.abc import Mapping

from robo_datasets.core.episode import Episode, short_name
from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import MAX_RECORD_BYTES
from robo_datasets.io.media import jpeg
from robo_datasets.io.media.camera import Camera

_FRAMES_TRIED = 8
_SURELY = 1.05  # an estimate that is this far past the limit is not worth trying


def picture_files(episode: Episode, encodings: Mapping[str, str], chosen: str | None) -> dict[str, list[bytes]]:
    """`encodings` are the declared ones, and `chosen` the one that the user insists on."""
    if problem := too_large(episode, encodings, chosen, _SURELY):
        raise BadEpisode(problem)
    return {key: _files(key, one, encodings[key], chosen, episode.warnings) for key, one in episode.cameras.items()}


def may_be_too_large(episode: Episode) -> bool:
    """A quick test that encodes nothing, since no image file is much larger than its pixels."""
    size = sum(math.prod(one.shape) * (1 if one.dtype == "uint8" else 2) for one in episode.cameras.values())
    return size > 0.9 * MAX_RECORD_BYTES


def too_large(episode: Episode, encodings: Mapping[str, str], chosen: str | None, share: float = 1) -> str | None:
    """Why its pictures will take more than this share of a record, by a trial of a few, and the way out."""
    if not may_be_too_large(episode):
        return None
    size, would_jpeg_help = 0.0, False
    for key, encoding in encodings.items():
        camera = episode.cameras[key]
        files = _files(key, camera[:: math.ceil(len(camera) / _FRAMES_TRIED)], encoding, chosen, set())
        size += len(camera) * sum(map(len, files)) / len(files)
        would_jpeg_help |= camera.is_colour and not jpeg.is_jpeg(files[0])
    if size <= share * MAX_RECORD_BYTES:
        return None
    return (
        f"would need a record of about {size / 2**30:.1f} GiB in a built dataset, and one record holds 2 GiB. "
        f"Use {'--picture-format jpeg, ' if would_jpeg_help else ''}--resize or --cameras, "
        "or export straight from the raw folder"
    )


def _files(key: str, camera: Camera, encoding: str, chosen: str | None, warnings: set[str]) -> list[bytes]:
    """TFDS's decoder goes by each file's own header, so a PNG may stand in for a JPEG."""
    if chosen == "png":
        return list(map(bytes, camera.pngs()))
    if encoding != "jpeg" or (camera.encoding == "jpeg" and not camera.swapped):
        return list(map(bytes, camera.files()))
    encoder = jpeg.Encoder(swapped=False, insists=chosen == "jpeg")
    files = list(camera.encoded_by(encoder))
    if not encoder.is_faithful and chosen is None:
        warnings.add(f"{short_name(key)} stored as PNG: it is too noisy for JPEG at 40 dB")
        return list(map(bytes, camera.pngs()))
    if not encoder.is_faithful:
        warnings.add(f"{short_name(key)} compressed to JPEG at less than 40 dB, as --picture-format asks")
    elif camera.encoding != "jpeg":
        warnings.add(f"{short_name(key)} compressed to JPEG")
    return files
