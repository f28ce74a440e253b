"""The choice of cameras, and their size."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from robo_datasets.core.episode import OBSERVATION, Episode, short_name
from robo_datasets.core.info import Info
from robo_datasets.core.transform import Transform
from robo_datasets.errors import BadEpisode, ConversionError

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
    is_optional: Callable[[str], bool] = field(default=bool, repr=False, compare=False)  # the source's, once bound

    @property
    def is_active(self) -> bool:
        return bool(self.names)

    def bound_to(self, info: Info) -> Transform:
        return replace(self, is_optional=info.is_optional)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        cameras = chosen_cameras(episode.cameras, self.names, self.is_optional)
        for name in set(self.names) - set(map(short_name, cameras)):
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
        if self.names and not chosen:
            raise ConversionError(_no_such_cameras(self.names, cameras))
        return replace(
            info, fields={key: one for key, one in info.fields.items() if key in chosen or key not in cameras}
        )


@dataclass(frozen=True)
class Resize(Transform):
    height: int
    width: int

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        cameras = {key: camera.resized(self.height, self.width) for key, camera in episode.cameras.items()}
        yield replace(episode, cameras=cameras)

    def info_after(self, info: Info) -> Info:
        if info.fields is None:
            return info
        cameras = {key: one for key, one in info.fields.items() if one.is_camera}
        resized = {key: replace(one, shape=(self.height, self.width, one.shape[2])) for key, one in cameras.items()}
        return replace(info, fields={**info.fields, **resized})
