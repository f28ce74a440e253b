"""What a profile takes of one recording, and the episode that this makes."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from robo_datasets.core.cameras import chosen_cameras
from robo_datasets.core.captions import TASK, repeated_text
from robo_datasets.core.cutting import MADE_UP
from robo_datasets.core.episode import OBSERVATION, Episode
from robo_datasets.core.facts import BGR, Fact, Origin, rate
from robo_datasets.core.fields import TEXT, Field, Fields
from robo_datasets.core.profile import ACTION, STATE, ParsedProfile
from robo_datasets.core.recipe import Term, fields_in, leaves_of, meanings, resolve
from robo_datasets.core.timing import Timing, lies_in
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera, Flip
from robo_datasets.options import InputOptions
from robo_datasets.sources.series.names import camera_names
from robo_datasets.sources.series.recording import Recording, Request, is_one_number
from robo_datasets.transforms.profiles.fitting import named_columns

_REWARDS = ("reward", "rewards")


@dataclass(frozen=True)
class CameraForm:
    """How a stored camera becomes an upright one in true colour."""

    path: str
    is_swapped: bool = False
    flip: Flip | None = None
    order: str | None = None  # of the stored colours, if the user gives it

    def of(self, camera: Camera) -> Camera:
        is_swapped = self.order == BGR if self.order else camera.swapped != self.is_swapped
        return replace(camera, swapped=is_swapped).flipped(self.flip)


class Choice:
    """Raises ValueError, when made, if the profile does not fit the recording.

    Series keep their paths for the profile's recipes. Cameras get their final names and looks here already, so that
    `--cameras` takes the names that `inspect` shows.
    """

    def __init__(
        self, recording: Recording, profile: ParsedProfile | None, options: InputOptions, *, every_field: bool
    ) -> None:
        self._recording, self._offered = recording, recording.fields()
        self._timing = profile.timing if profile else Timing()
        self._task = None if profile and profile.language else recording.task_key()
        self._language = profile.language if profile else None
        self._reward = next((key for key in _REWARDS if is_one_number(self._offered.get(key))), None)
        self._roles: tuple[list[str], list[str]] | None = None  # the inputs of the state and of the action
        self._signals: set[str] = set()  # the series that only cut it, and so have no say in its rate
        self.terms: list[Term] = []  # by which it takes series, unless it takes all whole
        if profile is None or profile.keeps_every_field:
            apart = recording.apart()
            together = [key for key in recording.series if key not in apart]
            cameras = {key: CameraForm(key) for key in together if self._offered[key].is_camera}
            self._columns = [key for key in together if key not in cameras]
        else:
            cameras, self._columns = self._cameras(profile), self._inputs(profile)
        self.cameras = chosen_cameras(cameras, options.cameras, lambda _: False)
        for path in (form.path for form in self.cameras.values() if form.path not in recording.series):
            raise ValueError(f"{path} {recording.unreadable[path]}. --cameras can leave it out")
        self.unordered = [key for key, form in self.cameras.items() if recording.series[form.path].unstated_order]
        self.cameras |= {key: replace(self.cameras[key], order=options.jpeg_order) for key in self.unordered}
        if not self._series():
            raise ValueError("it uses none of its fields")
        if every_field:
            further = recording.further_with(self._series())
            self._columns += [key for key in further if not self._offered[key].is_camera]
        if self._reward and self._reward not in (*self._series(), *recording.further_with(self._series())):
            self._reward = None
        self._require_held_streams()
        if clash := self.cameras.keys() & self._columns:
            raise ValueError(f"{clash.pop()} is both a camera's new name and an array; give the camera another")

    def _require_held_streams(self) -> None:
        paths = [*self._offered, *self._recording.unreadable]
        for name in self._timing.hold:
            if not any(lies_in(path, name) for path in paths):
                close = difflib.get_close_matches(
                    name, sorted({path.rpartition("/")[0] or path for path in paths}), n=1
                )
                raise ValueError(
                    f'"hold" names {name}, which is not there' + (f"; did you mean {close[0]}?" if close else "")
                )

    def _resolve(self, name: str, among: Collection[str]) -> str:
        if not any(path in among for path in meanings(name)):
            for path in meanings(name):
                for key, cause in self._recording.unreadable.items():
                    if f"{path}/".startswith(f"{key}/"):
                        raise ValueError(f"{key} {cause}")
        return resolve(name, among)

    def _inputs(self, profile: ParsedProfile) -> list[str]:
        made = named_columns(self._offered) | dict(profile.columns)
        recipes = [*made.values()]
        recipes += [(profile.language,)] if profile.language else []
        recipes += [profile.episodes.recipe] if profile.episodes else []
        self.terms = [term for recipe in recipes for term in leaves_of(recipe) if not term.constant_width]
        columns = {key: one for key, one in self._offered.items() if not one.is_camera}
        keys = {name: self._resolve(name, columns) for name in dict.fromkeys(term.name for term in self.terms)}
        state, action = ([keys[name] for name in fields_in(made.get(role, ()))] for role in (STATE, ACTION))
        self._roles = state, [key for key in action if key not in state]
        if profile.episodes:
            taken = {keys[name] for recipe in made.values() for name in fields_in(recipe)}
            self._signals = {keys[name] for name in fields_in(profile.episodes.recipe)} - taken
        return list(dict.fromkeys(keys.values()))

    def _cameras(self, profile: ParsedProfile) -> dict[str, CameraForm]:
        every = [key for key, one in self._offered.items() if one.is_camera]
        paths = usual = camera_names(self._recording.cameras(), self._recording.fillers)

        def path_of(name: str) -> str:
            return paths.get(name) or usual.get(name) or self._resolve(name, every)

        if profile.cameras is not None:
            chosen = {name: path_of(old) for name, old in profile.cameras.items()}
            short = {
                path: name for name, path in (camera_names(every, self._recording.fillers) | usual).items()
            }  # for a list, which does not rename
            paths = {short[path] if profile.cameras[name] == name else name: path for name, path in chosen.items()}
        swapped = set(map(path_of, profile.bgr_cameras))
        flips = {path_of(name): flip for name, flip in profile.flips.items()}
        return {OBSERVATION + name: CameraForm(path, path in swapped, flips.get(path)) for name, path in paths.items()}

    def keep_within(self, declared: Fields) -> None:
        """Leaves out the series that only this recording has, and that no profile has asked for."""
        self._columns = [key for key in self._columns if key in declared]

    def _series(self) -> list[str]:
        keys = [*self._columns, *(form.path for form in self.cameras.values()), self._task]
        return list(dict.fromkeys(key for key in keys if key and key in self._recording.series))

    def fields(self) -> dict[str, Field]:
        fields = {key: self._offered[key] for key in self._columns} | {TASK: Field(TEXT)}
        return dict(sorted((fields | {key: self._offered[form.path] for key, form in self.cameras.items()}).items()))

    def numbers(self) -> Mapping[str, np.ndarray]:
        """Reads only the series that it takes."""
        keys = [key for key in self._columns if key in self._recording.series and self._offered[key].dtype != TEXT]
        if self._recording.is_timed:  # each has its own length
            return {key: self._recording.read(Request([key], terms=self.terms)).columns[key] for key in keys}
        return self._read(Request(keys, terms=self.terms)).columns if keys else {}

    def _read(self, request: Request) -> Episode:
        """Reads the request, and drops the last observation if no action follows it."""
        recording, own = self._recording, self._series()
        if self._roles:
            observations, actions = ([key for key in keys if key in own] for keys in self._roles)
            observations += [form.path for form in self.cameras.values()]
        else:
            observations, actions = recording.roles_by_name(own)
        steps = None if recording.is_timed else recording.steps_before_last_observation(observations, actions)
        longer = [key for key in request.keys if steps and recording.series[key].length == steps + 1]
        if not longer or len(longer) == len(request.keys):
            return recording.read(request)
        seen = recording.read(replace(request, keys=longer))
        done = recording.read(replace(request, keys=[key for key in request.keys if key not in longer]))
        done.warnings.update(seen.warnings)
        done.counters["last observations, which have no action", "dropped"] += 1
        columns = {key: one[:steps] for key, one in seen.columns.items()} | dict(done.columns)
        cameras = {key: one[:steps] for key, one in seen.cameras.items()} | dict(done.cameras)
        return replace(done, columns=columns, cameras=cameras)

    def left_out(self) -> list[str]:
        times = (path for _, term in self._timing.time for path in meanings(next(term.leaves()).name))
        used = {*self._columns, *self._series(), self._task, self._reward, *(self._offered.keys() & set(times))}
        parts = {key for key, one in self._recording.series.items() if one.is_part}
        wholes = {key.rpartition("/")[0] for key in parts & used}
        told = used | parts | wholes
        return [key for key in self._offered if key not in told]

    @property
    def fps(self) -> Fact[float]:
        """The recording's rate. Where each series has its own, that of the slowest camera, or else series."""
        series, apart, used = self._recording.series, self._recording.apart(), set(self._series()) - self._signals
        steady = {key: one for key, one in series.items() if one.rate and key not in apart}
        flowing = {key: one for key, one in steady.items() if not self._timing.holds(key)}
        cameras = {key for key, one in flowing.items() if one.field.is_camera}
        parts = {key.rpartition("/")[0] for key in used if series[key].is_part}
        pacers = cameras & used or cameras or flowing.keys() & (used | parts) or flowing or steady
        slowest = min((series[key].rate or 0 for key in pacers), default=0)
        return self._recording.fps or rate(float(max(1, round(slowest))) if slowest else None, Origin.STATED)

    @property
    def knows_outcome(self) -> bool:
        return self._reward is not None or self._recording.success is not None

    @property
    def keys(self) -> list[str]:
        """The paths of the series that it reads."""
        return list(dict.fromkeys([*self._series(), *filter(None, [self._reward])]))

    @property
    def task_key(self) -> str | None:
        """The path of the series or the text that is the instruction."""
        return resolve(next(self._language.leaves()).name, self._offered) if self._language else self._task

    def episode(self, request: Request, declared: Fields) -> Episode:
        recording = self._recording
        stored = self._read(request)
        available = {key: repeated_text(text, len(stored)) for key, text in recording.texts.items()} | {
            **stored.columns
        }
        columns = {key: available[key] for key in self._columns}
        columns.setdefault(TASK, available[self._task] if self._task else repeated_text("", len(stored)))
        if "is_terminal" in declared:
            reaches_goal = (np.arange(len(stored)) == len(stored) - 1) & (recording.success is not False)
            if request.cutting:  # each part is to have its own
                made_up = {"is_terminal": reaches_goal} | ({} if self._reward else {"reward": reaches_goal * 1.0})
                notes = {MADE_UP + key: one for key, one in made_up.items() if key not in columns}
                stored = replace(stored, bookkeeping={**stored.bookkeeping, **notes})
            columns.setdefault("is_terminal", reaches_goal)
            columns.setdefault("reward", (available[self._reward].ravel() if self._reward else reaches_goal) * 1.0)
        cameras = {key: form.of(stored.cameras[form.path]) for key, form in self.cameras.items()}
        episode = replace(stored, columns=columns, cameras=cameras)
        return episode if recording.success is None else episode.with_metadata(success=recording.success)


def chosen(recording: Recording, profile: ParsedProfile | None, options: InputOptions, *, every_field: bool) -> Choice:
    if not recording.series:
        causes = "".join(f"; {key} {cause}" for key, cause in list(recording.unreadable.items())[:3])
        raise BadEpisode(f"holds no field that can be read{causes}")
    try:
        return Choice(recording, profile, options, every_field=every_field)
    except ValueError as error:
        raise BadEpisode(f"profile {profile.name} does not fit: {error}" if profile else str(error)) from None
