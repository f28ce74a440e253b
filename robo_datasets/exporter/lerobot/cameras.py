"""Cameras in the forms that lerobot loads as we declare them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.info import Info
from robo_datasets.core.transform import Bound, Transform
from robo_datasets.io.media import pillow, png
from robo_datasets.io.media.camera import Camera, Shape, fits_png
from robo_datasets.io.media.jpeg import Bytes


@dataclass(frozen=True)
class FitCameras(Transform):
    """Takes alpha away, and makes float32 of depth that PNG cannot hold."""

    keeps_alpha: bool

    def _form(self, shape: tuple[int, ...], dtype: str) -> tuple[Shape, str]:
        height, width, channels = shape
        if not fits_png(shape, dtype):
            return (height, width, channels), "float32"
        has_alpha = channels == 2 or (channels == 4 and not self.keeps_alpha)
        return (height, width, channels - has_alpha), dtype

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        cameras = {key: self._fitted(key, camera, episode.warnings) for key, camera in episode.cameras.items()}
        yield replace(episode, cameras=cameras)

    def _fitted(self, key: str, camera: Camera, warnings: set[str]) -> Camera:
        shape, dtype = self._form(camera.frame_shape, camera.dtype)
        if (shape, dtype) == (camera.frame_shape, camera.dtype):
            return camera
        change = f"{camera.dtype} stored as {dtype}" if dtype != camera.dtype else "alpha channel left out"
        warnings.add(f"{short_name(key)}: {change}")
        return camera.converted(lambda pixels: pixels[..., : shape[2]].astype(dtype), shape, dtype)

    def bind(self, info: Info) -> Bound:
        fields = dict(info.fields or {})
        for key, field in fields.items():
            if field.is_camera:
                shape, dtype = self._form(field.shape, field.dtype)
                fields[key] = replace(field, shape=shape, dtype=dtype)
        return self, replace(info, fields=info.fields and fields)


def picture_files(camera: Camera, *, is_depth: bool) -> list[Bytes]:
    if camera.dtype == "float32":
        return list(map(pillow.tiff, camera.pixels()))
    if is_depth and camera.dtype == "uint8":
        return [png.encode(pixels.astype(np.uint16)) for pixels in camera.pixels()]  # readers scale 8 bits to 0..1
    if camera.encoding == "raw" or camera.swapped:
        return list(camera.files())

    def as_declared(file: Bytes) -> Bytes:
        """lerobot gives a file's own channels, and turns it as its EXIF data says."""
        header = pillow.header(file)
        return file if header.is_plain and header.shape == camera.frame_shape else png.encode(camera.decode(file))

    return list(camera.map(as_declared))
