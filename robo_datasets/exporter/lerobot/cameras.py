"""A camera's frames as image files that lerobot loads in the shape and the type that we declare."""

import numpy as np

from robo_datasets.io.media import pillow, png
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.media.jpeg import Bytes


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
