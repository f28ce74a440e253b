"""The pictures among a topic's messages, and the camera that shows some of them."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.sources.series.rosbag.pictures import Form

Fetch = Callable[[Sequence[int]], Iterator[Any]]  # decoded messages, by their places among all of the topic's


class Film:
    """Sees each of a camera's messages once, in the bag's order, and keeps none of their pixels."""

    def __init__(self, name: str, form: Form) -> None:
        self._name, self._form = name, form
        self._places = array("q")

    def add(self, place: int, message: Any) -> bool:
        """Returns whether the message shows a picture. The pictures are numbered from 0 as they are added."""
        self._places.append(place)
        return True

    def camera(self, pictures: np.ndarray, fetch: Fetch) -> Camera:
        """`pictures` has the number of each step's picture."""
        form, places = self._form, np.asarray(self._places)[pictures]

        def load(steps: Sequence[int]) -> Iterator[Any]:
            for step, message in zip(steps, fetch(places[list(steps)].tolist()), strict=True):
                try:
                    yield form.frame_of(message)
                except (ValueError, BadEpisode) as error:
                    raise BadEpisode(f"{self._name}: frame {step} {error}") from None

        steps = range(len(places))
        return Camera(self._name, form.encoding, form.shape, steps, load, form.dtype, form.is_swapped, True)
