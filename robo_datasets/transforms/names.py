"""Renames and drops cameras and series."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.episode import OBSERVATION, Episode, short_name
from robo_datasets.core.facts import Origin
from robo_datasets.core.fields import Field, Fields, fields_of
from robo_datasets.core.info import Info
from robo_datasets.core.labels import BOOKKEEPING, DEPTH, IMAGES, Label, paths_collide, paths_of
from robo_datasets.core.recipe import Term, meanings
from robo_datasets.core.transform import MATCHES, Bound, Diagnostics, Edit, Spec, not_bound
from robo_datasets.errors import BadEpisode, ConversionError
from robo_datasets.options import InputOptions, split_at_commas


def _meanings(name: str, info: Info) -> list[str]:
    """The keys that a name may stand for: as `inspect` shows it, without `observation/`, or by its label."""
    labelled = [key for key, label in info.labels.items() if label.name == name]
    return list(dict.fromkeys([*labelled, name, OBSERVATION + name, *paths_of([name]).values()]))


@dataclass(frozen=True)
class _Naming:
    """Finds the fields that a flag names."""

    flag: str
    names: tuple[str, ...]
    info: Info
    may_lack: bool

    def keys(self, fields: Fields) -> dict[str, str]:
        """The key of each name. Raises BadEpisode for a missing field, unless episodes or inputs may lack it."""
        found: dict[str, str] = {}
        for name in self.names:
            meanings = _meanings(name, self.info)
            if (key := next((key for key in meanings if key in fields), None)) is None:
                if self.may_lack or any(map(self.info.is_optional, meanings)):
                    continue
                raise BadEpisode(self._no_such(name, fields))
            if key in STEP_FIELDS and key not in self.info.labels:
                raise BadEpisode(f"{self.flag} names {name}, which RLDS gives every dataset; leave it as it is")
            if key in found.values():
                raise BadEpisode(f"{self.flag} names {key} twice")
            found[name] = key
        return found

    def of_episode(self, episode: Episode) -> dict[str, str]:
        found = self.keys(self.info.fields or fields_of(episode))
        present = {name: key for name, key in found.items() if key in episode}
        episode.counters.update((MATCHES, f"{self.flag} {name}") for name in present)
        return present

    def of_dataset(self) -> dict[str, str]:
        """The key of each name, or an empty dictionary if the dataset's fields are not known yet."""
        try:
            return self.keys(self.info.fields) if self.info.fields else {}
        except BadEpisode as error:
            raise ConversionError(f"{self.info.place}: {error}") from None

    def _no_such(self, name: str, fields: Fields) -> str:
        shown = [short_name(key) if one.is_camera else key for key, one in fields.items() if key not in STEP_FIELDS]
        return f"{self.flag} names {name}, but the cameras and fields are {', '.join(shown)}"

    def diagnostics(self) -> Diagnostics:
        lacking = set(self.names) - self.of_dataset().keys() if self.info.fields else set()
        return Diagnostics(
            entries={f"{self.flag} {name}": f"{self.flag} names {name}, which no episode has" for name in self.names},
            unknown_names={f"{self.flag} {name}": self._no_such(name, self.info.fields or {}) for name in lacking},
        )


def _require_names(flag: str, names: Sequence[object]) -> None:
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise ConversionError(f"{flag} needs names of cameras or fields, not {names!r:.80}")


@dataclass(frozen=True)
class ByName(Edit):
    # This is one of several inputs, so a name that it lacks may be another input's.
    may_lack: bool = field(default=False, kw_only=True, repr=False)
    # Not `once_bound()`: mypy would not see that it is keyword-only, and would reject the subclasses' fields.
    _naming: _Naming | None = field(default=None, kw_only=True, repr=False, compare=False)

    @property
    def _found(self) -> _Naming:
        if not self._naming:
            raise not_bound(self)
        return self._naming

    def diagnostics(self) -> Diagnostics:
        return self._found.diagnostics()


@dataclass(frozen=True)
class DropFields(ByName):
    """Leaves out cameras and series. A dropped camera's pictures are never read.

    Attributes:
        names: A list, or one text with commas between.
    """

    names: str | Sequence[str]

    def __post_init__(self) -> None:
        names = split_at_commas([self.names]) if isinstance(self.names, str) else tuple(self.names)
        _require_names("--drop-fields", names)
        object.__setattr__(self, "names", tuple(dict.fromkeys(names)))

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        return cls(split_at_commas(options.drop_fields))

    def spec(self) -> Spec:
        return Spec.of_edit(drop_fields=list(self.names))

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        dropped = self._found.of_episode(episode).values()
        episode.counters.update(("--drop-fields", f"episodes without {short_name(key)}") for key in dropped)
        yield episode.replace(dict.fromkeys(dropped))

    def bind(self, info: Info) -> Bound:
        naming = _Naming("--drop-fields", tuple(self.names), info, self.may_lack)
        meant = {key for name in self.names for key in _meanings(name, info)}
        dropped = set(naming.of_dataset().values()) if info.fields else meant
        unordered = tuple(key for key in info.facts.unordered_cameras if key not in dropped)
        spaces = {key: one for key, one in info.facts.spaces.items() if key not in dropped}
        return replace(self, _naming=naming), replace(
            info.with_facts(unordered_cameras=unordered, spaces=spaces),
            fields=info.fields and {key: one for key, one in info.fields.items() if key not in dropped},
            labels={key: label for key, label in info.labels.items() if key not in dropped},
        )


@dataclass(frozen=True)
class Rename(ByName):
    """Gives cameras and series other names, all at once, so that two can be exchanged.

    Attributes:
        names: The new name, by the old one. A camera stays below `observation/`; a series gets the path that is given.
    """

    names: Mapping[str, str]

    def __post_init__(self) -> None:
        if not isinstance(self.names, Mapping):
            raise ConversionError(f"Rename needs a dictionary of new names by old ones, not {self.names!r:.80}")
        _require_names("--rename", [*self.names, *self.names.values()])
        for new in self.names.values():
            if not new.isprintable() or not all(part.strip() for part in new.replace(".", "/").split("/")):
                raise ConversionError(
                    f"--rename: {new!r} is not a valid name; expected one such as top or observation/force"
                )
        object.__setattr__(self, "names", dict(self.names))

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        names: dict[str, str] = {}
        for pair in split_at_commas(options.rename):
            old, _, new = (part.strip() for part in pair.partition("="))
            if not (old and new) or "=" in new:
                raise ConversionError(f"--rename must be OLD=NEW, such as cam_high=top, not {pair!r}")
            if names.setdefault(old, new) != new:
                raise ConversionError(f"--rename gives {old} two names, {names[old]} and {new}; keep one")
        return cls(names)

    def spec(self) -> Spec:
        return Spec.of_edit(rename=[f"{old}={new}" for old, new in self.names.items()])

    def _new_keys(self, found: Mapping[str, str], fields: Fields) -> dict[str, str]:
        """The new key of each old one. Raises BadEpisode for a key that is taken or reserved."""
        new = {key: _key_for(self.names[name], is_camera=fields[key].is_camera) for name, key in found.items()}
        for old, key in new.items():
            others = [new.get(other, other) for other in fields if other != old]
            is_taken = any(paths_collide(key, other) for other in others)
            is_reserved = key in (*STEP_FIELDS, *BOOKKEEPING, "task") or key.replace("/", ".").startswith(IMAGES)
            if is_taken or is_reserved:
                cause = "another field has that name, or a part of it" if is_taken else "the formats keep that name"
                raise BadEpisode(f"--rename cannot call {old} {key}: {cause}. Choose another")
        return new

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        new = self._new_keys(self._found.of_episode(episode), fields_of(episode))
        episode.counters.update(("--rename", f"episodes with {short_name(key)}") for key in new.values())
        columns = {new.get(key, key): column for key, column in episode.columns.items()}
        cameras = {new.get(key, key): camera for key, camera in episode.cameras.items()}
        names = {new.get(key, key): one for key, one in episode.names.items()}
        yield replace(episode, columns=columns, cameras=cameras, names=names)

    def bind(self, info: Info) -> Bound:
        naming = _Naming("--rename", tuple(self.names), info, self.may_lack)
        if info.fields:
            try:
                new = self._new_keys(naming.of_dataset(), info.fields)
            except BadEpisode as error:
                raise ConversionError(f"{info.place}: {error}") from None
            pairs = list(new.items())
        else:
            cameras = {key for key, one in info.earlier_fields.items() if one.is_camera}
            meant = [(key, name) for old, name in self.names.items() for key in _meanings(old, info)]
            new = {key: _key_for(name, is_camera=key in cameras) for key, name in meant}
            pairs = [(key, _key_for(name, is_camera=either)) for key, name in meant for either in (True, False)]
        known = info.fields or info.earlier_fields
        labels = {
            new.get(key, key): _relabelled(label, new[key], known.get(key)) if key in new else label
            for key, label in info.labels.items()
            if key in new or not (key in new.values() and key not in known)  # or it is of a camera that was left out
        }
        spaces = {
            new.get(key, key): one for key, one in info.facts.spaces.items() if key in new or key not in new.values()
        }
        return replace(self, _naming=naming), replace(
            _with_profile_following(info, new).with_facts(spaces=spaces),
            fields=info.fields and {new.get(key, key): one for key, one in info.fields.items()},
            earlier_fields={new.get(key, key): one for key, one in info.earlier_fields.items()},
            labels=labels,
            is_optional=_OptionalAsBefore(info.is_optional, tuple(pairs)),
        )


def _with_profile_following(info: Info, new: Mapping[str, str]) -> Info:
    """The info with the new keys in the source's own profile. `new` has the new key by the old."""
    if not (own := info.profile) or own.is_named:
        return info

    def current(name: str) -> str:
        return next((new[key] for key in meanings(name) if key in new), name)

    def renamed(term: Term) -> Term:
        return term.with_leaves(lambda leaf: replace(leaf, name=current(leaf.name)))

    for name in ("state", "action"):
        fact = getattr(info.facts, name)
        if fact.origin == Origin.STATED:
            role = fact.value._replace(recipe=tuple(map(renamed, fact.value.recipe)))
            info = info.with_facts(**{name: replace(fact, value=role)})
    following = replace(
        own,
        columns={name: tuple(map(renamed, recipe)) for name, recipe in own.columns.items()},
        language=own.language and renamed(own.language),
        bgr_cameras=tuple(short_name(current(name)) for name in own.bgr_cameras),
    )
    return replace(info, profile=following)


def _relabelled(label: Label, key: str, known: Field | None) -> Label:
    if known and known.is_camera:
        key = (DEPTH if label.name.startswith(DEPTH) else IMAGES) + short_name(key)
    is_language = label.is_language and key == label.name  # lerobot takes messages under no other name
    return replace(label, name=key.replace("/", "."), former_name=label.input_name, is_language=is_language)


def _key_for(name: str, *, is_camera: bool) -> str:
    path = name.replace(".", "/")
    if not is_camera:
        return path
    for prefix in (IMAGES, DEPTH, OBSERVATION):
        path = path.removeprefix(prefix.replace(".", "/"))
    return OBSERVATION + path


@dataclass(frozen=True)
class _OptionalAsBefore:
    is_optional: Callable[[str], bool]
    pairs: tuple[tuple[str, str], ...]

    def __call__(self, key: str) -> bool:
        return any(map(self.is_optional, [old for old, new in self.pairs if new == key] or [key]))
