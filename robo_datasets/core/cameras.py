"""`--cameras`: the cameras that a dataset takes of its source."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from robo_datasets.core.episode import OBSERVATION, Episode, short_name
from robo_datasets.core.info import Info
from robo_datasets.core.transform import Bound, Diagnostics, Transform, once_bound
from robo_datasets.errors import BadEpisode, ConversionError

T = TypeVar("T")


def _no_such_cameras(wanted: Sequence[str], cameras: Mapping[str, object]) -> str:
    found = ", ".join(map(short_name, sorted(cameras))) or "none"
    return f"--cameras names {', '.join(wanted)}, but the cameras are {found}"


def chosen_cameras(cameras: Mapping[str, T], wanted: Sequence[str], is_optional: Callable[[str], bool]) -> dict[str, T]:
    """The wanted cameras, sorted by key; or all of them, if `wanted` is empty."""
    keys = {short_name(key): key for key in sorted(cameras)}
    for name in wanted:
        if name not in keys and not is_optional(OBSERVATION + name):
            raise BadEpisode(_no_such_cameras([name], cameras))
    return {key: cameras[key] for name, key in keys.items() if not wanted or name in wanted}


@dataclass(frozen=True)
class ChooseCameras(Transform):
    names: tuple[str, ...]
    may_lack: bool = field(default=False, repr=False)  # another input of a merge may have the cameras
    _is_optional: Callable[[str], bool] = once_bound(bool)
    _unknown: Mapping[str, str] = once_bound(())

    def bind(self, info: Info) -> Bound:
        bound = replace(self, _is_optional=bool if self.may_lack else info.is_optional)
        if info.fields is None or not self.names:
            return bound, info
        cameras = {key: one for key, one in info.fields.items() if one.is_camera}
        try:
            chosen = chosen_cameras(cameras, self.names, bound._is_optional)
        except BadEpisode as error:
            raise ConversionError(str(error)) from None
        if self.may_lack:
            lacking = set(self.names) - set(map(short_name, cameras))
            bound = replace(bound, _unknown={f"--cameras {one}": _no_such_cameras([one], cameras) for one in lacking})
        elif not chosen:
            raise ConversionError(_no_such_cameras(self.names, cameras))
        fields = {key: one for key, one in info.fields.items() if key in chosen or key not in cameras}
        unordered = tuple(key for key in info.facts.unordered_cameras if key in chosen)
        return bound, replace(info, fields=fields).with_facts(unordered_cameras=unordered)

    def diagnostics(self) -> Diagnostics:
        return Diagnostics(unknown_names=dict(self._unknown))

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        cameras = chosen_cameras(episode.cameras, self.names, self._is_optional)
        for name in set(self.names) - set(map(short_name, cameras)):
            if f"--cameras {name}" not in self._unknown:
                episode.warnings.add(f"--cameras names {name}, which is not recorded")
        yield replace(episode, cameras=cameras)
