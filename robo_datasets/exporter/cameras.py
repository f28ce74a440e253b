"""Converts cameras to the forms that the LeRobot and HDF5 exports can store."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from robo_datasets.core.episode import Episode, short_name
from robo_datasets.core.info import Info
from robo_datasets.core.transform import Bound, Transform
from robo_datasets.io.media.camera import Camera, Shape, fits_png


@dataclass(frozen=True)
class FitCameras(Transform):
    """Removes alpha channels, and converts depth that PNG cannot hold to float32."""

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
