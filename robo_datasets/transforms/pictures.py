"""The size of the pictures."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self, get_args

from robo_datasets.core.episode import Episode
from robo_datasets.core.info import Info
from robo_datasets.core.transform import Bound, Edit, Spec
from robo_datasets.errors import ConversionError
from robo_datasets.io.media.scaling import Fit, resized
from robo_datasets.options import InputOptions


@dataclass(frozen=True)
class Resize(Edit):
    """Scales every picture.

    Attributes:
        fit: For a picture of another shape. `stretch` distorts it, `pad` centres it on black, and `crop` takes its
            middle.
    """

    height: int
    width: int
    fit: Fit = "stretch"

    def __post_init__(self) -> None:
        InputOptions(resize=f"{self.height!r}x{self.width!r}")  # refuses a wrong one
        if self.fit not in get_args(Fit):
            raise ConversionError(f"--fit must be stretch, pad or crop, not {self.fit!r}")

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        if not options.size:
            raise ConversionError("--fit says how --resize handles another aspect ratio; give --resize HxW too")
        return cls(*options.size, options.fit)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        cameras = {key: resized(camera, self.height, self.width, self.fit) for key, camera in episode.cameras.items()}
        episode.counters["--resize", "episodes scaled"] += any(cameras[key] is not episode[key] for key in cameras)
        yield replace(episode, cameras=cameras)

    def bind(self, info: Info) -> Bound:
        cameras = {key: one for key, one in (info.fields or {}).items() if one.is_camera}
        scaled = {key: replace(one, shape=(self.height, self.width, one.shape[2])) for key, one in cameras.items()}
        return self, replace(info, fields=info.fields and {**info.fields, **scaled})

    def spec(self) -> Spec:
        return Spec.of_edit(resize=f"{self.height}x{self.width}", fit=None if self.fit == "stretch" else self.fit)
