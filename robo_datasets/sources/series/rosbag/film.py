"""The pictures among a topic's messages, and the camera that shows some of them."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.bayer import demosaic
from robo_datasets.io.media.camera import Camera
from robo_datasets.sources.series.rosbag.pictures import Form
from robo_datasets.sources.series.rosbag.values import stamp_of

if TYPE_CHECKING:
    from robo_datasets.io.media.streams.index import Index

Fetch = Callable[[Sequence[int]], Iterator[Any]]  # decoded messages, by their places among all of the topic's

# The white of 10, 12 and 16 bits. Drivers put the first two into the low bits of 16-bit words, and no field says so.
_WHITES = (1023, 4095, 65535)

NO_KEYFRAME = "has no keyframe, so none of its frames can be decoded. Start recording before the camera"


class Film:
    """Sees each of a camera's messages once, in the bag's order, and keeps none of their pixels."""

    def __init__(self, name: str, form: Form) -> None:
        self._name, self._form = name, form
        self._places = array("q")
        self._white = _WHITES[0]
        self._video: Index | None = None
        if form.codec:
            from robo_datasets.io.media.streams import index

            self._video = index.Index(form.codec)

    def add(self, place: int, message: Any) -> bool:
        """Returns whether the message shows a picture. The pictures are numbered from 0 as they are added."""
        try:
            if self._video:
                time = getattr(message, "pts", 0) or stamp_of(message)
                if not self._video.add(bytes(self._form.stored_in(message)), time):
                    return False
            elif self._form.is_deep and self._white < _WHITES[-1]:
                brightest = max(self._white, self._form.stored_in(message).max())
                self._white = next(white for white in _WHITES if white >= brightest)
        except (ValueError, BadEpisode) as error:
            raise BadEpisode(f"{self._name} {error}") from None
        self._places.append(place)
        return True

    @property
    def doubt(self) -> str | None:
        """A warning, once all messages are added."""
        if self._video and self._video.orphans:
            return f"{self._name} has lost video packets, and with each the pictures up to the next keyframe"
        if self._form.is_deep and self._white < _WHITES[-1]:
            return f"{self._name} has no value above {self._white}, so it is read as {self._white.bit_length()}-bit"
        return None

    def camera(self, pictures: np.ndarray, fetch: Fetch) -> Camera:
        """`pictures` has the number of each step's picture."""
        form, places = self._form, np.asarray(self._places)
        if self._video:
            load: _Frames = _VideoFrames(self._name, form, pictures, places, fetch, self._white, self._video)
        else:
            load = _Frames(self._name, form, pictures, places, fetch, self._white)
        steps = range(len(pictures))
        return Camera(self._name, form.encoding, form.shape, steps, load, form.dtype, form.content.is_swapped, True)


@dataclass(frozen=True, eq=False)
class _Frames:
    """Loads a camera's frames, from a message each."""

    name: str
    form: Form
    pictures: np.ndarray  # of each step
    places: np.ndarray  # of each picture
    fetch: Fetch
    white: int

    def __call__(self, steps: Sequence[int]) -> Iterator[Any]:
        frames = self._frames(self.pictures[list(steps)].tolist())
        for step in steps:
            try:
                yield self._developed(next(frames))
            except ValueError as error:
                raise BadEpisode(f"{self.name}: frame {step} {error}") from None

    def _frames(self, pictures: Sequence[int]) -> Iterator[Any]:
        return self._stored(pictures)

    def _stored(self, pictures: Sequence[int]) -> Iterator[Any]:
        for message in self.fetch(self.places[list(pictures)].tolist()):
            try:
                yield self.form.stored_in(message)
            except BadEpisode as error:
                raise ValueError(error) from None

    def _developed(self, frame: Any) -> Any:
        if self.form.content.mosaic:
            frame = demosaic(frame[..., 0], self.form.content.mosaic)
        if self.form.is_deep:
            frame = ((frame.astype(np.uint32) * 255 + self.white // 2) // self.white).astype(np.uint8)
        return frame


@dataclass(frozen=True, eq=False)
class _VideoFrames(_Frames):
    """Loads a camera's frames, each from the messages since its keyframe."""

    index: "Index"

    def stored_packets(self, steps: Sequence[int]) -> Iterator[bytes]:
        """Which picture each step shows, and all that they are decoded from. Unlike pixels, no decoder changes them."""
        pictures = self.pictures[list(steps)].astype("<i8")
        needed = self.index.needed_for(pictures.tolist())
        yield (pictures - needed.start).tobytes()
        yield from self._packets(needed)

    def _packets(self, pictures: Sequence[int]) -> Iterator[bytes]:
        return map(bytes, self._stored(pictures))

    def _frames(self, pictures: Sequence[int]) -> Iterator[np.ndarray]:
        from robo_datasets.io.media.planes import rows_of
        from robo_datasets.io.media.reformat import Reformatter

        reformatter = Reformatter()
        for frame in self.index.frames(pictures, self._packets):
            if self.form.is_luma:
                yield rows_of(frame.planes[0])[:, : frame.width, None].copy()
            else:
                yield reformatter.pixels(frame)
