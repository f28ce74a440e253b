"""The choice of cameras, and their size."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar, get_args

from robo_datasets.core.episode import OBSERVATION, Episode, short_name
from robo_datasets.core.info import Info
from robo_datasets.core.transform import Edit, Transform, once_bound
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.io.media.scaling import Fit, resized
from robo_datasets.options import InputOptions

T = TypeVar("T")


def _no_such_cameras(wanted: Sequence[str], cameras: Mapping[str, object]) -> str:
    found = ", ".join(map(short_name, sorted(cameras))) or "none"
    return f"--cameras names {', '.join(wanted)}, but the cameras are {found}"


def chosen_cameras(cameras: Mapping[str, T], wanted: Sequence[str], is_optional: Callable[[str], bool]) -> dict[str, T]:
    """In the order of their keys; all of them if none is named."""
    keys = {short_name(key): key for key in sorted(cameras)}
    for name in wanted:
        if name not in keys and not is_optional(OBSERVATION + name):
            raise BadEpisode(_no_such_cameras([name], cameras))
    return {key: cameras[key] for name, key in keys.items() if not wanted or name in wanted}


@dataclass(frozen=True)
class ChooseCameras(Transform):
    names: tuple[str, ...]
    is_optional: Callable[[str], bool] = once_bound(bool)  # the source's
    in_other_inputs: Mapping[str, str] | None = once_bound()

    @property
    def is_active(self) -> bool:
        return bool(self.names)

    def bound_to(self, info: Info) -> Transform:
        if not (info.is_one_of_several and info.fields):
            return replace(self, is_optional=info.is_optional)
        cameras = {key: one for key, one in info.fields.items() if one.is_camera}
        lacking = set(self.names) - set(map(short_name, cameras))
        refusals = {f"--cameras {name}": _no_such_cameras([name], cameras) for name in lacking}
        return replace(self, is_optional=bool, in_other_inputs=refusals)

    def unknown_names(self) -> dict[str, str]:
        return dict(self.in_other_inputs or {})

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        cameras = chosen_cameras(episode.cameras, self.names, self.is_optional)
        for name in set(self.names) - set(map(short_name, cameras)):
            if f"--cameras {name}" not in self.unknown_names():
                episode.warnings.add(f"--cameras names {name}, which is not recorded")
        yield replace(episode, cameras=cameras)

    def info_after(self, info: Info) -> Info:
        if info.fields is None:
            return info
        cameras = {key: one for key, one in info.fields.items() if one.is_camera}
        try:
            chosen = chosen_cameras(cameras, self.names, self.is_optional)
        except BadEpisode as error:
            raise ConversionError(str(error)) from None
        if self.names and not (chosen or info.is_one_of_several):
            raise ConversionError(_no_such_cameras(self.names, cameras))
        return replace(
            info, fields={key: one for key, one in info.fields.items() if key in chosen or key not in cameras}
        )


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
            raise ConversionError("--fit says how --resize meets another shape; give --resize HxW too")
        return cls(*options.size, options.fit)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        cameras = {key: resized(camera, self.height, self.width, self.fit) for key, camera in episode.cameras.items()}
        episode.counters["--resize", "episodes scaled"] += any(cameras[key] is not episode[key] for key in cameras)
        yield replace(episode, cameras=cameras)

    def info_after(self, info: Info) -> Info:
        if info.fields is None:
            return info
        cameras = {key: one for key, one in info.fields.items() if one.is_camera}
        resized = {key: replace(one, shape=(self.height, self.width, one.shape[2])) for key, one in cameras.items()}
        return replace(info, fields={**info.fields, **resized})
