"""A profile applied to a source's fields: which LeRobot feature is made of what."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robo_datasets.core.episode import Episode, repeated_text, require_finite, short_name
from robo_datasets.core.fields import TEXT, Field, Fields, conform
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.exporter.base import printable_name
from robo_datasets.io.media.camera import Camera, fits_png
from robo_datasets.rlds.conventions import STEP_FIELDS
from robo_datasets.transforms.language import LANGUAGE_KEYS, captions, language_columns, non_blank
from robo_datasets.transforms.profiles.choose import with_obvious_columns
from robo_datasets.transforms.profiles.profile import ACTION, BOOKKEEPING, STATE, Profile
from robo_datasets.transforms.profiles.recipe import Recipe, evaluate, resolve

IMAGES, DEPTH, RAW = "observation.images.", "observation.depth.", "raw."
_MAX_RANK = 5  # of lerobot's array features


@dataclass(frozen=True)
class Table:
    """An episode under its LeRobot keys."""

    columns: dict[str, np.ndarray]
    cameras: dict[str, Camera]
    tasks: list[str]  # one a step


def _is_picture(field: Field) -> bool:
    return field.is_camera and fits_png(field.shape, field.dtype) and field.shape[2] in (1, 3)


def _is_column(field: Field | None) -> bool:
    return field is not None and not _is_picture(field) and len(field.shape) <= _MAX_RANK


class FeatureMap:
    """Raises ValueError, when made, if the profile does not fit the fields."""

    def __init__(self, profile: Profile, fields: Fields, *, keep_raw: bool, default_task: str | None) -> None:
        self.profile = profile = with_obvious_columns(profile, fields)
        self._default_task = default_task
        sample = {
            key: np.zeros((2, *field.shape), object if field.dtype == TEXT else field.dtype)
            for key, field in fields.items()
            if not field.is_camera
        }
        self.columns = {
            key: Field("float32", evaluate(one, sample, 2).shape[1:]) for key, one in profile.columns.items()
        }
        if profile.language:
            profile.language.texts(sample)
        self.renamed: dict[str, str] = {}  # cameras with control characters, which would reach the names of files
        self._camera_sources = dict(self._name_cameras(fields))
        self.cameras = {key: fields[source] for key, source in self._camera_sources.items()}
        all_cameras = [key for key, field in fields.items() if field.is_camera]
        self._swapped = {resolve(name, all_cameras) for name in profile.bgr_cameras if self._has(name, all_cameras)}
        self._copies = dict(self._name_copies(fields)) if keep_raw or profile.keeps_every_field else {}
        for key, source in self._copies.items():
            self.columns[key] = (
                Field(TEXT) if fields[source].dtype == TEXT else replace(fields[source], is_camera=False)
            )
        terms = [term for recipe in profile.columns.values() for term in recipe if not term.constant_width]
        self._inputs = {resolve(term.name, sample) for term in terms}
        language = [resolve(profile.language.name, sample)] if profile.language else []
        used = {*self._copies.values(), *self._camera_sources.values(), *self._inputs, *language}
        self._used = {key: field for key, field in fields.items() if key in used}
        self.left_out = sorted(fields.keys() - used - {*STEP_FIELDS, *LANGUAGE_KEYS})

    def _has(self, name: str, cameras: list[str]) -> bool:
        """A table row's camera may have been left out with --cameras; in a user's file it would be a typo."""
        return not self.profile.is_open_x or f"observation/{name}" in cameras

    def _name_cameras(self, fields: Fields) -> Iterator[tuple[str, str]]:
        pictures = [key for key, field in fields.items() if _is_picture(field)]
        chosen = self.profile.cameras
        taken = set()
        for name, source in ({short_name(key): key for key in pictures} if chosen is None else chosen).items():
            key = resolve(source, pictures) if chosen else source
            plain = printable_name(name.removeprefix(IMAGES).replace("/", "."))
            if not plain or plain in taken:
                raise ValueError(f"{name!r} cannot be a camera's name, or is that of two")
            taken.add(plain)
            if not name.isprintable():
                self.renamed[name] = plain
            if key in self.profile.features:
                yield printable_name(self.profile.features[key][0]), key
            else:
                yield (IMAGES if fields[key].shape[2] == 3 else DEPTH) + plain, key

    def _name_copies(self, fields: Fields) -> Iterator[tuple[str, str]]:
        """A field's path with dots; under `raw.` beside a profile's columns, or where that name is taken."""
        if self.profile.features:
            yield from ((key, path) for path, (key, _) in self.profile.features.items() if _is_column(fields.get(path)))
            return
        taken = {*self.columns, *self.cameras, *BOOKKEEPING, "task"}
        for source, field in fields.items():
            key = source.replace("/", ".")
            if not _is_column(field):
                continue
            if self.profile.keeps_every_field and [term.name for term in self.profile.columns.get(key, ())] == [source]:
                continue
            # lerobot would take an array of depths for a picture, or for part of the state.
            is_reserved = field.is_camera or key.startswith((IMAGES, DEPTH, "language_persistent", "language_events"))
            key = key if self.profile.keeps_every_field and not is_reserved else RAW + key
            while key in taken:
                key = RAW + key
            taken.add(key)
            yield key, source

    def original(self, key: str) -> Mapping[str, Any]:
        """The feature as a LeRobot source declares it; empty for any other source."""
        return next((feature for original, feature in self.profile.features.values() if original == key), {})

    def axes(self, key: str) -> Any:
        if self.profile.features:
            return self.original(key).get("names")
        names = self.profile.axes.get(key)
        return names if names and (len(names),) == self.columns[key].shape else None

    def warnings(self) -> Iterator[str]:
        for name, plain in self.renamed.items():
            yield f"the camera {name} is called {plain}"
        for key in () if self.profile.features else (STATE, ACTION):
            recipe: Recipe | None = self.profile.columns.get(key)
            if recipe is None:
                yield f"no {key}: the source has no obvious field for it; name one with --profile FILE"
            elif all(term.constant_width for term in recipe):
                yield f"{key} filled with zeros: the dataset records none"

    def instructions(self, episode: Episode) -> list[str]:
        """Each step's instruction as recorded."""
        language = self.profile.language
        columns = [language.texts(episode.columns)] if language else language_columns(episode)
        return list(columns[0] if columns else repeated_text("", len(episode)))

    def apply(self, episode: Episode) -> Table:
        steps, tasks = slice(*self.profile.steps), self._tasks(episode)
        if not tasks[steps]:
            raise Filtered("too short for the profile, which drops steps")
        episode = conform(episode, self._used)
        require_finite(episode.columns)
        inputs = {key: episode.float32(key) for key in self._inputs}
        recipes = self.profile.columns.items()
        columns = {key: evaluate(recipe, inputs, len(tasks)).astype(np.float32) for key, recipe in recipes}
        columns |= {key: _copy(episode, source) for key, source in self._copies.items()}
        cameras = {
            key: replace(camera, swapped=camera.swapped != (source in self._swapped))[steps]
            for key, source in self._camera_sources.items()
            for camera in [episode.cameras[source]]
        }
        return Table({key: column[steps] for key, column in columns.items()}, cameras, tasks[steps])

    def _tasks(self, episode: Episode) -> list[str]:
        tasks = self.instructions(episode)
        if not non_blank(tasks) and (others := captions(episode)):
            episode.warnings.add("task taken from another caption")
            tasks = [others[0]] * len(tasks)
        if self._default_task is not None and not all(task.strip() for task in tasks):
            episode.warnings.add("task filled with --default-task")
            tasks = [task if task.strip() else self._default_task for task in tasks]
        if not all(task.strip() for task in tasks[slice(*self.profile.steps)]):
            way_out = "--default-task gives one" + (
                "" if non_blank(tasks) else ", and --require-language leaves them out"
            )
            episode.warnings.add(f"no task{' at some steps' if non_blank(tasks) else ''}: {way_out}")
        for task in set(tasks):
            if task.encode(errors="replace").decode() != task:
                raise BadEpisode(f"the instruction {task!r:.60} is not UTF-8 text")
        return tasks


def _copy(episode: Episode, source: str) -> np.ndarray:
    if source in episode.cameras:
        return np.stack(list(episode.cameras[source].pixels()))
    column = episode.columns[source]
    if column.dtype != object:
        return column
    # lerobot has no lists of texts, and parquet no bytes in a text.
    texts = column.tolist() if column.ndim == 1 else [json.dumps(row) for row in column.tolist()]
    return np.array([text.encode(errors="surrogateescape").decode(errors="backslashreplace") for text in texts], object)
