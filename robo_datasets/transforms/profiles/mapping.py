"""A profile fitted to some fields: which of the new fields is made of what."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from robo_datasets.core.captions import LANGUAGE_KEYS, TASK, language_columns, non_blank, repeated_text
from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.episode import Episode, as_float32, require_finite, short_name
from robo_datasets.core.fields import TEXT, Field, Fields, conform
from robo_datasets.core.info import Info
from robo_datasets.core.labels import BOOKKEEPING, DEPTH, IMAGES, LANGUAGE_COLUMNS, Label, paths_of
from robo_datasets.core.precision import holds_exactly
from robo_datasets.core.profile import ACTION, SPACES, STATE, ParsedProfile, is_state_or_action
from robo_datasets.core.recipe import Recipe, evaluate, fields_in, leaves_of, meanings, resolve
from robo_datasets.core.space import width_of
from robo_datasets.errors import BadEpisode, Filtered
from robo_datasets.io.media.camera import fits_png
from robo_datasets.io.text import printable_name
from robo_datasets.transforms.profiles.fitting import fitted, named_columns, sample_of

RAW = "raw."
_MAX_RANK = 5  # of the arrays that trainers' formats hold
_RESERVED = (IMAGES, DEPTH, *LANGUAGE_COLUMNS)


def _is_plain_picture(field: Field) -> bool:
    return field.is_camera and fits_png(field.shape, field.dtype) and field.shape[2] in (1, 3)


def _is_picture(field: Field) -> bool:
    """Whether the field can be an output's camera, counting images with alpha, and depth of any type."""
    return field.is_camera and (field.shape[2] == 1 or fits_png(field.shape, field.dtype))


def instructions(profile: ParsedProfile, episode: Episode) -> list[str]:
    """Each step's instruction, as it was recorded."""
    columns = [profile.language.texts(episode.columns)] if profile.language else language_columns(episode.columns)
    return list(columns[0] if columns else repeated_text("", len(episode)))


def _field_made_by(recipe: Recipe, sample: Mapping[str, np.ndarray], fields: Fields) -> Field:
    """The field that a recipe makes. It is float32 unless it passes on a wide series, whose differences are small."""
    values = evaluate(recipe, sample, 2)
    passed_on = fields_in(tuple(term for term in recipe if not term.is_difference))
    if any(fields[resolve(name, sample)].is_wide for name in passed_on):
        return Field(values.dtype.name, values.shape[1:]).widened()
    return Field("float32", values.shape[1:])


class FieldMap:
    """Raises ValueError, when made, if the profile does not fit the fields.

    A profile speaks in standard, dotted names. `fields` and `labels` have the new fields by their paths.
    """

    def __init__(
        self, profile: ParsedProfile, info: Info, fields: Fields, *, keep_raw: bool, keeps_axis_names: bool
    ) -> None:
        self._given_axes = profile.axes
        self.profile = profile = fitted(profile, info, fields, keeps_axis_names=keeps_axis_names)
        self._info, self._old = info, fields
        self._known = info.labels if profile.keeps_labels else {}
        self.renamed: dict[str, str] = {}  # cameras with control characters, which would reach the names of files
        sample = sample_of(fields)
        made = {name: _field_made_by(recipe, sample, fields) for name, recipe in profile.columns.items()}
        language = []
        if profile.language:
            profile.language.texts(sample)
            language.append(resolve(next(profile.language.leaves()).name, sample))
        self._cameras = dict(self._name_cameras())  # the old key, by new name
        self._swapped = self._swapped_cameras()
        self._flips = {self._camera_called(name): flip for name, flip in profile.flips.items()}
        self._copies = dict(self._name_copies({*made, *self._cameras}, keep_raw))  # likewise
        self._inputs = {resolve(name, sample) for recipe in profile.columns.values() for name in fields_in(recipe)}
        signals = [resolve(name, sample) for name in fields_in(profile.episodes.recipe)] if profile.episodes else []
        used = {*self._copies.values(), *self._cameras.values(), *self._inputs, *language, *signals}
        copied = {*self._copies.values(), *self._cameras.values(), *language}
        self._copied = {key: field for key, field in fields.items() if key in copied}
        self.left_out = sorted(fields.keys() - used - {*STEP_FIELDS, *LANGUAGE_KEYS})

        named = {name: self._with_unit(key) for name, key in self._cameras.items()} | made
        for name, key in self._copies.items():
            named[name] = Field(TEXT) if fields[key].dtype == TEXT else replace(fields[key], is_camera=False)
        self._paths = paths_of(list(named))
        self.labels = {self._paths[name]: self._label(name, field) for name, field in named.items()}
        # RLDS's flags and further captions have no label, so only outputs that have a place for them take them.
        conventional = [key for key in fields if key in STEP_FIELDS or key.startswith(f"{TASK}_")]
        self._passed = [key for key in conventional if key not in self.labels and key != TASK]
        self.fields = {key: fields[key] for key in self._passed} | {TASK: Field(TEXT)}
        self.fields |= {self._paths[name]: replace(field, given_axes=()) for name, field in named.items()}
        self._require_fitting_axes()
        self._require_fitting_spaces()

    @property
    def _old_cameras(self) -> list[str]:
        return [key for key, field in self._old.items() if field.is_camera]

    def _swapped_cameras(self) -> set[str]:
        """A table row's camera may have been left out with --cameras; in a user's file it would be a typo."""
        names = self.profile.bgr_cameras
        if self.profile.is_open_x:
            names = tuple(name for name in names if f"observation/{name}" in self._old_cameras)
        return set(map(self._camera_called, names))

    def _camera_called(self, name: str) -> str:
        """The key of the camera that has this name in the source, or else this new name."""
        is_old = any(key in self._old_cameras for key in meanings(name))
        return resolve(name if is_old else (self.profile.cameras or {}).get(name, name), self._old_cameras)

    def _name_cameras(self) -> Iterator[tuple[str, str]]:
        pictures = [key for key, field in self._old.items() if _is_picture(field)]
        if self.profile.cameras is None:
            chosen = {short_name(key): key for key in pictures if not self._stays_an_array(key)}
        else:
            chosen = {name: resolve(old, pictures) for name, old in self.profile.cameras.items()}
        taken = set()
        for name, key in chosen.items():
            plain = printable_name(name.removeprefix(IMAGES).replace("/", "."))
            if not plain or plain in taken:
                raise ValueError(f"{name!r} cannot be a camera's name, or is that of two")
            taken.add(plain)
            if not name.isprintable():
                self.renamed[name] = plain
            if key in self._known:
                yield printable_name(self._known[key].name), key
            else:
                yield (DEPTH if self._old[key].holds_depth(key) else IMAGES) + plain, key

    def _stays_an_array(self, key: str) -> bool:
        field = self._old[key]
        return field.is_array and (key in self._known or not fits_png(field.shape, field.dtype))

    def _with_unit(self, key: str) -> Field:
        """The profile's unit is for the depth whose format states none. Whole numbers are never metres."""
        field, unit = self._old[key], self.profile.depth_unit
        if field.unit or key in self._known or not field.holds_depth(key):
            return field
        if field.dtype == "uint16":
            return replace(field, unit=unit and "mm")
        return replace(field, unit=unit) if field.dtype != "uint8" and "depth_unit" in self.profile.spec else field

    def _is_column(self, key: str) -> bool:
        """A picture that a camera may not hold exactly, as with alpha, can be kept as an array too."""
        field = self._old[key]
        if key in self._known:
            return key not in self._cameras.values()
        return not _is_plain_picture(field) and len(field.shape) <= _MAX_RANK

    def _name_copies(self, taken: set[str], keep_raw: bool) -> Iterator[tuple[str, str]]:
        """Each copied field's new name and old key. `raw.` precedes a name that is taken, or kept by `keep_raw`."""
        columns = {key: field for key, field in self._old.items() if self._is_column(key)}
        labelled = {label.name: key for key, label in self._known.items() if key in columns}
        yield from labelled.items()
        taken = {*taken, *labelled, *BOOKKEEPING, "task"}
        for key, field in columns.items():
            name = key.replace("/", ".")
            is_wanted_as_it_is = self._info.is_users_own(key) or (self.profile.keeps_every_field and not self._known)
            if key in self._known or not (is_wanted_as_it_is or (keep_raw and not self._known)):
                continue
            if key == TASK and self._info.is_users and not self._info.earlier_fields:
                continue  # it is only how the user's task got here
            if is_wanted_as_it_is and [term.name for term in leaves_of(self.profile.columns.get(name, ()))] == [key]:
                continue
            # A trainer would take an array of depths for a picture, or for part of the state.
            if not is_wanted_as_it_is or field.is_camera or name.startswith(_RESERVED):
                name = RAW + name
            while name in taken:
                name = RAW + name
            taken.add(name)
            yield name, key

    def _label(self, name: str, field: Field) -> Label:
        key = self._cameras.get(name) or self._copies.get(name) or ""
        if key in self._known:
            earlier = self._info.earlier_fields.get(key, field)
            is_alike = earlier.shape == field.shape or (field.is_camera and earlier.shape[2:] == field.shape[2:])
            label = replace(self._known[key], name=name) if is_alike else Label(name, is_depth=field.holds_depth(key))
            return replace(label, axes=list(field.given_axes)) if field.given_axes else label
        if field.is_camera:
            return Label(name, is_depth=field.holds_depth(key))
        if key in self._info.labels and self._info.labels[key].indexes_tasks:
            return Label(name, indexes_tasks=True)
        axes = self.profile.axes.get(name)
        return Label(name, axes if axes and (len(axes),) == field.shape else list(field.given_axes) or None)

    def _require_fitting_axes(self) -> None:
        if self.profile.is_built_in:
            return  # it was written for a dataset's usual form, so names that do not fit are just left out
        for name, axes in self._given_axes.items():
            if name not in self._paths or not self.labels[self._paths[name]].axes:
                raise ValueError(f"its {len(axes)} names for {name} are not one for each dimension")

    def _require_fitting_spaces(self) -> None:
        named = named_columns(self.fields)
        for name, space in self.profile.spaces.items():
            width = math.prod(self.fields[named[name][0].name].shape) if name in named else 0
            if width != width_of(space):
                made = f"there are {width}" if width else f"it makes no {name}"
                raise ValueError(f"the components of its {SPACES[name]} have {width_of(space)} dimensions, and {made}")

    def warnings(self) -> Iterator[str]:
        for name, plain in self.renamed.items():
            yield f"the camera {name} is called {plain}"
        if self.profile.doubt:
            yield f"{self.profile.name}: {self.profile.doubt}"
        if self._known:
            return
        for name in (STATE, ACTION):
            recipe = self.profile.columns.get(name)
            if recipe is None and name not in self._paths:
                yield f"no {name}: the source has no obvious field for it; name one with --profile FILE"
            elif recipe and all(term.constant_width for term in leaves_of(recipe)):
                yield f"{name} filled with zeros: the dataset records none"

    def apply(self, episode: Episode) -> Episode:
        steps, tasks = slice(*self.profile.steps), self._tasks(episode)
        if not tasks[steps]:
            raise Filtered("too short for the profile, which drops steps")
        episode.warnings.update(self.warnings())
        if self.profile.is_named and (dropped := len(tasks) - len(tasks[steps])):
            episode.counters["--profile", "steps dropped"] += dropped
        if lacking := sorted(self._inputs - episode.columns.keys()):
            raise BadEpisode(f"lacks {', '.join(lacking)}, which the profile uses. Leave it out with --exclude")
        old = conform(episode, self._copied) if self._copied else episode
        self._check_numbers(episode)
        columns = {name: self._made(name, recipe, episode) for name, recipe in self.profile.columns.items()}
        columns |= {name: _copy(old, key) for name, key in self._copies.items()}
        cameras = {}
        for name, key in self._cameras.items():
            camera = old.cameras[key]
            camera = replace(camera, swapped=camera.swapped != (key in self._swapped))
            cameras[self._paths[name]] = camera.flipped(self._flips.get(key))[steps]

        passed = {key: episode.columns[key] for key in self._passed if key in episode.columns}
        kept = replace(episode, columns=passed | {TASK: np.array(tasks, object)}, cameras={})[steps]
        made = {self._paths[name]: column[steps] for name, column in columns.items()}
        return replace(kept, columns={**kept.columns, **made}, cameras=cameras, names={})

    def _made(self, name: str, recipe: Recipe, episode: Episode) -> np.ndarray:
        try:
            values = evaluate(recipe, episode.columns, len(episode))
        except ValueError as error:
            raise BadEpisode(f"profile {self.profile.name} does not fit: {error}") from None
        if self.fields[self._paths[name]].is_wide:
            return values.astype(self.fields[self._paths[name]].dtype)
        inputs = (episode[resolve(one, episode.columns)] for one in fields_in(recipe))
        is_rounded = any(one.dtype == np.float64 and not holds_exactly("float32", one) for one in inputs)
        return as_float32(name, values, episode.warnings if is_rounded else set())

    def _check_numbers(self, episode: Episode) -> None:
        """Columns that have labels already are copied as they are, unless a policy would train on them."""
        for key in sorted({*self._copied, *self._inputs} & episode.columns.keys()):
            try:
                require_finite({key: episode.columns[key]})
            except BadEpisode:
                if key not in self._known or is_state_or_action(self._known[key].name):
                    raise
                episode.warnings.add(f"{self._known[key].name} holds NaN or infinite values, as in the source")

    def changed_since_first_release(self) -> list[str]:
        """The cameras that the first release stored in another form, so that its pieces cannot be reused."""
        cameras = {name: self._old[key] for name, key in self._cameras.items()}
        return [
            name for name, one in cameras.items() if one.shape[2] != 3 and not self.labels[self._paths[name]].is_depth
        ]

    def _tasks(self, episode: Episode) -> list[str]:
        tasks = instructions(self.profile, episode)
        if not non_blank(tasks) and (others := episode.captions):
            episode.warnings.add("task taken from another caption")
            return [others[0]] * len(tasks)
        return tasks


def _copy(episode: Episode, key: str) -> np.ndarray:
    if key in episode.cameras:
        return np.asarray(episode.cameras[key])
    column = episode.columns[key]
    if column.dtype != object:
        return column
    # A column holds one text a step, in UTF-8.
    texts = column.tolist() if column.ndim == 1 else [json.dumps(row) for row in column.tolist()]
    return np.array([text.encode(errors="surrogateescape").decode(errors="backslashreplace") for text in texts], object)
