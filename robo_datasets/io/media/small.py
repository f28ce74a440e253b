"""Small colour pictures of any camera, for looking at. They are decoded at a reduced size where the format can."""

import base64
import io
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from robo_datasets.io.media import jpeg
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.clip import ChosenFrames, Clip
from robo_datasets.io.media.reformat import Reformatter, rgb_frame
from robo_datasets.io.media.video_file import WholeVideo


class Shrinker:
    """Scales RGB pixels down to one size."""

    def __init__(self, height: int, width: int) -> None:
        self._size, self._reformatter = (height, width), Reformatter()

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.shape[:2] == self._size:
            return pixels
        return self._reformatter.pixels(rgb_frame(pixels), size=self._size)


def size_within(camera: Camera, height: int, width: int) -> tuple[int, int]:
    """An even size that fits the given one, keeps the aspect ratio, and is no larger than the camera's."""
    own = camera.frame_shape[:2]
    scale = min(1, height / own[0], width / own[1])
    return max(2, 2 * round(own[0] * scale / 2)), max(2, 2 * round(own[1] * scale / 2))


def small_frames(camera: Camera, height: int, width: int) -> Iterator[np.ndarray]:
    shrink = Shrinker(height, width)
    if camera.frame_shape[2] < 3 and camera.dtype != "uint8":
        return map(shrink, _depth_as_grey(camera))
    if camera.encoding == "jpeg":
        most = min(camera.frame_shape[0] // height, camera.frame_shape[1] // width)
        divisor = next((one for one in jpeg.DIVISORS if one <= most), 1)
        return camera.map(lambda data: shrink(jpeg.decode_reduced(data, divisor, swapped=camera.swapped)))
    if camera.is_colour and isinstance(camera.load, Clip | ChosenFrames | WholeVideo):
        return replace(camera, frame_shape=(height, width, 3), load=replace(camera.load, size=(height, width))).pixels()
    return map(shrink, camera.in_colour().pixels())


def thumbnail(pixels: np.ndarray) -> bytes:
    from PIL import Image

    Image.fromarray(np.ascontiguousarray(pixels)).save(file := io.BytesIO(), "JPEG", quality=82)
    return file.getvalue()


def base64_thumbnail(pixels: np.ndarray) -> str:
    return base64.b64encode(thumbnail(pixels)).decode()


def _depth_as_grey(camera: Camera) -> Iterator[np.ndarray]:
    """The first frame that shows anything sets the scale."""
    farthest = 0.0
    for frame in camera:
        depth = np.nan_to_num(frame[..., :1].astype(np.float32), posinf=0, neginf=0)
        farthest = farthest or float(np.quantile(depth[::4, ::4], 0.99))
        yield (depth * (224 / (farthest or 1))).clip(0, 255).astype(np.uint8).repeat(3, axis=2)
