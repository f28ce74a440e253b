"""A camera's frames, which stay unread and encoded until something needs them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, overload

import numpy as np
import xxhash

from robo_datasets.errors import BadEpisode
from robo_datasets.io.limits import check_frame_size
from robo_datasets.io.media import jpeg, png
from robo_datasets.io.media.jpeg import Bytes
from robo_datasets.io.media.loaders import Load, Unreadable, groups_of, located
from robo_datasets.io.media.spans import Held, as_arrays, written_to

T = TypeVar("T")
Shape = tuple[int, int, int]
FrameFormat = Literal["jpeg", "png", "raw"]
Flip = Literal["vertical", "180"]


def fits_png(shape: Sequence[int], dtype: str) -> bool:
    """False for depth in floats or wide integers, which can only be stored as arrays."""
    return (dtype == "uint8" and shape[2] <= 4) or (dtype == "uint16" and shape[2] == 1)


def sniff(name: str, data: Bytes) -> tuple[FrameFormat, Shape, str]:
    """FrameFormat, shape and dtype of a camera's first picture."""
    try:
        if png.is_png(data):
            return "png", *png.header(data)
        return "jpeg", (*jpeg.size(data), 3), "uint8"
    except ValueError as error:
        raise BadEpisode(f"{name}: frame 0 {error}") from None


@dataclass(frozen=True, repr=False)
class Camera:
    """Behaves as an array of true-colour frames, time first, and decodes only those that are asked for."""

    name: str  # as the source calls it, for error messages
    encoding: FrameFormat
    frame_shape: Shape
    steps: range | tuple[int, ...]
    load: Load  # the stored frames of a range of rising steps: bytes, or arrays if raw
    dtype: str = "uint8"
    swapped: bool = False  # red and blue are exchanged in the stored frames
    loads_any_steps: bool = False  # `load` takes any sequence, which spares it a new start at each gap

    def __post_init__(self) -> None:
        check_frame_size(self.name, *self.frame_shape[:2])

    @classmethod
    def of(cls, name: str, encoding: FrameFormat, shape: Shape, frames: Sequence[Any], dtype: str = "uint8") -> Self:
        """A camera whose frames are in memory already."""
        return cls(name, encoding, shape, range(len(frames)), Held(frames), dtype)

    @classmethod
    def black(cls, name: str, shape: Shape, dtype: str, length: int) -> Self:
        pixels = np.zeros(shape, dtype)
        if not fits_png(shape, dtype):
            return cls.of(name, "raw", shape, [pixels] * length, dtype)
        return cls.of(name, "png", shape, [png.encode(pixels)] * length, dtype)

    @classmethod
    def unreadable(cls, name: str, shape: Shape, dtype: str, length: int, cause: str) -> Self:
        """Its fault costs an episode only where its pictures are needed."""
        return cls(name, "raw", shape, range(length), Unreadable(cause), dtype)

    def __len__(self) -> int:
        return len(self.steps)

    @overload
    def __getitem__(self, steps: slice | Sequence[int]) -> Self: ...
    @overload
    def __getitem__(self, steps: int) -> np.ndarray: ...
    def __getitem__(self, steps: Any) -> Any:
        """One frame, or a camera of some steps. With further indexes, such as for a crop, an array."""
        if isinstance(steps, tuple):
            if steps[0] is Ellipsis:
                return np.asarray(self)[steps]
            chosen = self[steps[0]]
            return np.asarray(chosen)[(slice(None), *steps[1:]) if isinstance(chosen, Camera) else steps[1:]]
        if isinstance(steps, slice):
            return replace(self, steps=self.steps[steps])
        if np.ndim(steps) == 0:
            return np.array(next(replace(self, steps=(self.steps[steps],)).pixels()))
        return replace(self, steps=tuple(np.array(self.steps, int)[steps].tolist()))

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.pixels()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        frames = np.empty(self.shape, dtype or self.dtype)
        for step, pixels in enumerate(self.pixels()):
            frames[step] = pixels
        return frames

    def __repr__(self) -> str:
        return f"Camera({self.name}, shape={self.shape}, dtype={self.dtype})"

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self), *self.frame_shape

    @property
    def is_colour(self) -> bool:
        return self.frame_shape[2] == 3 and self.dtype == "uint8"

    @property
    def fits_png(self) -> bool:
        return fits_png(self.frame_shape, self.dtype)

    def map(self, convert: Callable[[Any], T]) -> Iterator[T]:
        """`convert` of each stored frame, once it is checked. A ValueError becomes one that names the frame."""
        for step, frame in zip(self.steps, self.stored(), strict=True):
            try:
                self._check(frame)
                converted = convert(frame)
            except ValueError as error:
                raise BadEpisode(f"{self.name}: frame {step} {error}") from None
            yield converted

    @property
    def is_video(self) -> bool:
        """Whether its frames are those of a video file, as they are."""
        return hasattr(self.load, "stored_packets")

    def packets(self) -> Iterator[bytes]:
        """All that a video's frames are decoded from."""
        packets: Iterator[bytes] = self.load.stored_packets(self.steps)  # type: ignore[attr-defined]
        return packets

    def packet_digests(self) -> list[str]:
        """The digest of each of `packets`. A loader that has met them already may know them."""
        known: list[str] | None = self.load.known_digests(self.steps) if hasattr(self.load, "known_digests") else None
        return known or list(map(xxhash.xxh3_128_hexdigest, self.packets()))

    def stored(self) -> Iterator[Any]:
        """Each frame as it is stored, unchecked."""
        if self.loads_any_steps or (isinstance(self.steps, range) and self.steps.step > 0):
            yield from self.load(self.steps)
            return
        for _, run in groupby(enumerate(self.steps), key=lambda item: item[1] - item[0]):
            steps = [step for _, step in run]
            yield from self.load(range(steps[0], steps[-1] + 1))

    def located(self) -> Self | None:
        """The same camera, with a loader that reads single frames from their file. None if they have no such place."""
        load = located(self.load, self.steps) if self.steps else None
        return replace(self, load=load) if load else None

    def copied_to(self, path: Path) -> Self:
        """A located camera of the same frames, which are written to a new file as they are stored."""
        spans = written_to(path, self.map(lambda frame: frame))
        load = as_arrays(self.name, spans, np.dtype(self.dtype), self.frame_shape) if self.encoding == "raw" else spans
        return replace(self, steps=range(len(self)), load=load)

    def __getstate__(self) -> dict[str, Any]:
        """Frames that have a place in a file stay there, and any others go along."""
        try:
            if camera := self.located():
                return vars(camera)
            frames = [bytes(frame) if isinstance(frame, memoryview) else frame for frame in self.stored()]
        except BadEpisode as error:
            return vars(self) | {"load": Unreadable(str(error))}
        return vars(self) | {"steps": range(len(self)), "load": Held(frames)}

    def check(self, *, decode: bool) -> None:
        """Raises BadEpisode for a broken frame. Without `decode`, only picture files are looked at, by their ends."""
        if decode or self.encoding != "raw":
            deque(self.pixels() if decode else self.map(len), maxlen=0)

    def pixels(self) -> Iterator[np.ndarray]:
        """Height x width x channels arrays, in true colour."""
        return self.map(self.decode)

    def pixels_into(self, arrays: Iterator[np.ndarray | None]) -> Iterator[np.ndarray]:
        """As `pixels`. It gives the next of `arrays` itself where it can decode a frame straight into that."""
        if self.encoding != "jpeg" or not self.is_colour:
            return self.pixels()
        return self.map(lambda frame: jpeg.decode(frame, swapped=self.swapped, into=next(arrays)))

    def jpegs(self, *, swapped: bool = False) -> Iterator[Bytes]:
        """JPEGs in the given channel order: the stored bytes if they fit."""
        if self.encoding == "jpeg" and self.swapped == swapped:
            return self.map(lambda frame: frame)
        return self.encoded_by(jpeg.Encoder(swapped=swapped))

    def encoded_by(self, encoder: jpeg.Encoder) -> Iterator[bytes]:
        if self.encoding == "jpeg":
            return self.map(lambda frame: encoder.transcode(frame, swapped=self.swapped))
        return map(encoder, self.pixels())

    def pngs(self) -> Iterator[Bytes]:
        if self.encoding == "png" and not self.swapped:
            return self.map(lambda frame: frame)
        return map(png.encode, self.pixels())

    def files(self) -> Iterator[Bytes]:
        """True-colour picture files: JPEG where the source is JPEG, and otherwise lossless."""
        return self.jpegs() if self.encoding == "jpeg" else self.pngs()

    def converted(self, convert: Callable[[np.ndarray], np.ndarray], shape: Shape, dtype: str | None = None) -> Self:
        """A camera of what `convert` makes of each true-colour frame."""
        load = Converted(self, convert)
        return replace(self, encoding="raw", frame_shape=shape, load=load, dtype=dtype or self.dtype, swapped=False)

    def flipped(self, flip: Flip | None) -> Self:
        if flip is None:
            return self
        return self.converted(partial(_flipped, flip), self.frame_shape)

    def in_colour(self) -> Self:
        """An 8-bit camera as RGB: without alpha, and with grey in all three channels."""
        if self.is_colour:
            return self
        channels = [0, 1, 2] if self.frame_shape[2] > 3 else [0, 0, 0]
        return self.converted(partial(np.take, indices=channels, axis=2), (*self.frame_shape[:2], 3))

    def decode(self, frame: Any) -> np.ndarray:
        """One stored frame as true-colour pixels."""
        if self.encoding == "jpeg":
            return jpeg.decode(frame, swapped=self.swapped, grey=self.frame_shape[2] == 1)
        pixels = png.decode(frame, self.frame_shape[2]) if self.encoding == "png" else frame
        if not self.swapped:
            return pixels
        return pixels[..., [2, 1, 0, 3]] if self.frame_shape[2] == 4 else pixels[..., ::-1]

    def _check(self, frame: Any) -> None:
        if self.encoding == "raw":
            if not isinstance(frame, np.ndarray) or (frame.shape, frame.dtype) != (self.frame_shape, self.dtype):
                found = f"{frame.dtype} {frame.shape}" if isinstance(frame, np.ndarray) else type(frame).__name__
                raise ValueError(f"is {found}; expected {self.dtype} {self.frame_shape}")
            return
        shape, dtype = png.header(frame) if self.encoding == "png" else (jpeg.size(frame), "uint8")
        if (shape[:2], dtype) != (self.frame_shape[:2], self.dtype):
            expected = f"{self.frame_shape[0]}x{self.frame_shape[1]} {self.dtype}"
            raise ValueError(f"is {shape[0]}x{shape[1]} {dtype}; expected {expected}")


@dataclass(frozen=True, eq=False)
class Converted:
    """Loads what `convert` makes of another camera's true-colour frames."""

    camera: Camera
    convert: Callable[[np.ndarray], np.ndarray]

    def __call__(self, steps: range | tuple[int, ...]) -> Iterator[np.ndarray]:
        return map(self.convert, replace(self.camera, steps=steps).pixels())

    def located(self, steps: range | tuple[int, ...]) -> Self | None:
        camera = replace(self.camera, steps=steps).located()
        return replace(self, camera=camera) if camera else None

    def groups(self, steps: Sequence[int]) -> np.ndarray:
        return groups_of(self.camera.load, steps)


def _flipped(flip: Flip, pixels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pixels[::-1, :: -1 if flip == "180" else 1])
