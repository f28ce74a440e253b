"""What a profile says of cameras that a file's own names and shapes would not show to be such."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from robo_datasets.core.profile import ParsedProfile
from robo_datasets.core.recipe import meanings
from robo_datasets.sources.series.names import camera_names


@dataclass(frozen=True)
class NamedCameras:
    """What it names under `cameras` is a camera if it can be one, and `raw_image_size` shapes rows of pixels."""

    cameras: Mapping[str, str] = field(default_factory=dict)  # the stored name, by new name
    sizes: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # as `ParsedProfile.raw_image_sizes`
    prefix: str = ""  # what a profile writes before the keys that are asked about

    @classmethod
    def of(cls, profile: ParsedProfile | None) -> Self:
        return cls(profile.cameras or {}, profile.raw_image_sizes) if profile else cls()

    def below(self, folder: str) -> Self:
        """The same names, for a file whose series have `folder` before their keys."""
        return replace(self, prefix=f"{self.prefix}{folder}/" if folder else self.prefix)

    def among(self, keys: Collection[str]) -> set[str]:
        """The keys that the profile names as cameras. A short name that suits several must be a known camera's."""
        named = set[str]()
        for name in self.cameras.values():
            meant = [key for key in keys if self._means(name, key)]
            named.update(meant if len(meant) == 1 else (key for key in meant if self.prefix + key == name))
        return named

    def size_of(self, key: str) -> tuple[int, int] | None:
        own = (size for name, size in self.sizes.items() if name and self._means(self.cameras.get(name, name), key))
        return next(own, self.sizes.get(""))

    def _means(self, name: str, key: str) -> bool:
        path = self.prefix + key
        return path in meanings(name) or name in camera_names([path])


NONE_NAMED = NamedCameras()
