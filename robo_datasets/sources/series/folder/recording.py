"""One recording of several files, as a profile sees it."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from robo_datasets.core.captions import TASK, non_blank
from robo_datasets.core.episode import Episode
from robo_datasets.core.facts import RGB, Fact, Origin, rate
from robo_datasets.core.profile import ParsedProfile, parse_profile
from robo_datasets.core.recipe import Term, fields_in, meanings
from robo_datasets.core.timing import lies_in
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.options import InputOptions
from robo_datasets.sources.series.folder import joining, tables
from robo_datasets.sources.series.folder.clocks import Clock, apparent_clocks, given_clocks
from robo_datasets.sources.series.folder.layouts.known import Known
from robo_datasets.sources.series.folder.layouts.recorders import RECORDERS
from robo_datasets.sources.series.folder.offers import Offers
from robo_datasets.sources.series.folder.suggesting import suggested_timing
from robo_datasets.sources.series.folder.takes import Take
from robo_datasets.sources.series.named_cameras import NamedCameras
from robo_datasets.sources.series.names import camera_names, term
from robo_datasets.sources.series.rates import stated_rate
from robo_datasets.sources.series.recording import Layout, Recording, Request, Series, episode_of


class FolderRecording(Recording):
    """Without a profile or a layout, its streams are joined as `suggested` has it, so that they can be looked at."""

    fillers = ("video", "videos", "frames", "pictures", "camera", "cameras")

    def __init__(
        self, root: AnyPath, take: Take, files: ExitStack, profile: ParsedProfile | None, options: InputOptions
    ) -> None:
        self.offers = offers = Offers(root, _as_named_by(profile, take), files, NamedCameras.of(profile))
        self._known = known = RECORDERS[take.layout].read(offers) if take.layout else Known()
        self.unreadable = offers.unreadable
        self.texts = {key: one for key, one in offers.values.items() if isinstance(one, str) and one.strip()}
        self.texts = {key: text for key, text in self.texts.items() if key not in offers}
        self.texts |= {TASK: known.task or ""} if known.layout and TASK not in offers else {}
        has_other_task = profile and profile.language and TASK not in meanings(next(profile.language.leaves()).name)
        self._wordings = [] if has_other_task else non_blank(list(known.captions))
        self.success = _stated_success(offers.values) if known.success is None else known.success
        self.series = {path: _with_order(one.series, options.jpeg_order) for path, one in offers.by_path.items()}
        if offers.broken_notes and not (options.task or self.task_key() or (profile and profile.language)):
            raise BadEpisode(f"{offers.broken_notes[0]}. It may hold the task: fix or delete it, or pass --task")
        if profile and not profile.keeps_every_field:
            self._timing = profile.timing
        else:
            self._timing = parse_profile("", known.layout.spec if known.layout else self.suggested).timing
            self._note_first_columns()
        self.is_timed = bool(self._timing.time)
        self._camera_paths = (profile and profile.cameras) or {}
        if self.is_timed:
            self._note_rates()
        self.fps = stated_rate(offers.values, {}, offers.numbers) if known.fps is None else known.fps
        if not (self.fps or self.is_timed):
            self.fps = self._rate_of_rows()

    @cached_property
    def _apparent_clocks(self) -> dict[str, Clock]:
        return apparent_clocks(self.offers)

    @cached_property
    def suggested(self) -> Mapping[str, Any]:  # type: ignore[override]
        return {} if self._known.layout else suggested_timing(self.offers, self._apparent_clocks, self._unlike_rows())

    @cached_property
    def _clocks(self) -> dict[str, Clock]:
        """The profile may know a camera by its new name, or by its short one."""
        names = camera_names(self.offers.cameras(), self.fillers) | dict(self._camera_paths)

        def path_of(name: str) -> str:
            is_a_path = any(
                lies_in(path, name) or lies_in(one.stream, name) for path, one in self.offers.by_path.items()
            )
            return name if is_a_path else names.get(names.get(name, ""), names.get(name, name))

        entries: dict[str, Term] = {path_of(name): one for name, one in self._timing.time}
        return given_clocks(self.offers, entries)

    def _note_first_columns(self) -> None:
        for path, clock in () if self._known.layout else self._apparent_clocks.items():
            if clock.term == f"{term(path)}[0]":
                self.series = {**self.series, path: replace(self.series[path], has_times_first=True)}

    def _note_rates(self) -> None:
        try:
            rates = {clock: _hertz(clock) for clock in self._clocks.values()}
        except BadEpisode:  # it is raised again when the steps are read
            return
        self.series = {
            path: replace(one, rate=rates[self._clocks[path]])
            if path in self._clocks and not joining.is_held(self.offers, [path], self._timing)
            else one
            for path, one in self.series.items()
        }

    def _rate_of_rows(self) -> Fact[float]:
        """Times outrank what a video declares, which is often only what its encoder was told."""
        apart = self.apart()
        timed = (clock.rate for path, clock in self._apparent_clocks.items() if path not in apart)
        declared = set(self.offers.declared_rates)
        return rate(next(filter(None, timed), None) or (declared.pop() if len(declared) == 1 else None), Origin.STATED)

    def layout(self) -> Layout | None:
        return self._known.layout

    def cameras(self) -> list[str]:
        return [*self.offers.cameras(), *self.offers.broken_cameras]

    def _unlike_rows(self) -> dict[str, str]:
        """The steps are a camera's that a series shares, or else the longest series'. A calibration is short."""
        own = [one.series for one in self.offers.by_path.values() if one.stream not in self.offers.notes]
        rows = {one.length for one in own if not (one.field.is_camera or one.is_part)}
        filmed = (one.length for one in own if one.field.is_camera and not one.is_part and one.length in rows)
        return self.unlike(next(filmed, max(rows, default=0)))

    def apart(self) -> dict[str, str]:
        parts = {path: "part of another array" for path, one in self.series.items() if one.is_part}
        if not self.is_timed:
            return self._unlike_rows() | parts
        try:
            stamps = {path: len(clock.stamps) for path, clock in self._clocks.items()}
        except BadEpisode:
            return parts
        return {path: "no timestamps" for path, one in self.series.items() if stamps.get(path) != one.length} | parts

    def further_with(self, keys: Sequence[str]) -> list[str]:
        if not self.is_timed:
            return super().further_with(keys)
        streams = {(self.offers.by_path[key].stream, self.series[key].length) for key in keys}
        apart, offers = {*keys, *self.apart()}, self.offers.by_path
        return [
            key for key, one in self.series.items() if key not in apart and (offers[key].stream, one.length) in streams
        ]

    def read(self, request: Request) -> Episode:
        """Without a rate, it gives the rows as they are."""
        warnings: set[str] = set()
        values = {path: self._values(path, request, warnings) for path in request.keys}
        if request.timing.time and not request.fps:
            raise BadEpisode("has no stream with a steady rate; pass --fps")
        if self.is_timed and request.fps:
            timing = replace(request.timing, hold=self._timing.hold)
            return joining.by_time(self.offers, values, self._clocks, replace(request, timing=timing), warnings)
        if len(request.keys) > 1:
            joining.require_rows_in_step(self.offers, request.keys, self.suggested.get("time", {}))
        episode = episode_of(values, warnings)
        episode.counters.update(self._known.counters)
        return episode.with_metadata(captions=self._wordings) if len(self._wordings) > 1 else episode

    def _values(self, path: str, request: Request, warnings: set[str]) -> np.ndarray | Camera:
        values, axes = self.offers.by_path[path].load(warnings), self.series[path].axes
        if isinstance(values, Camera) or values.ndim != 2:
            return values
        if usual := request.axes.get(path):
            values, axes = tables.in_order(path, values, axes, usual), tuple(usual)
        return values if request.needs_every_value else tables.only_picked(path, values, axes, request.terms)


def _hertz(clock: Clock) -> float | None:
    return clock.rate or Clock("_ns", np.unique(clock.times)).rate


def _with_order(series: Series, jpeg_order: str | None) -> Series:
    """A picture file is in true colour, as any viewer shows it, unless its user says otherwise."""
    is_of_colour_files = series.field.encoding and series.field.shape[2] >= 3
    return replace(series, unstated_order=RGB) if jpeg_order and is_of_colour_files else series


def _stated_success(values: Mapping[str, Any]) -> bool | None:
    stated = (one for key, one in values.items() if key.rpartition("/")[2] == "success" and key.count("/") < 2)
    return next((bool(one) for one in stated if isinstance(one, bool | int)), None)


def _as_named_by(profile: ParsedProfile | None, take: Take) -> Take:
    """A profile for an HDF5 file alone also serves when videos lie beside it: its keys may lack the file's name."""
    files = [(path, stream) for path, stream in take.streams if stream.is_hdf5]
    names = [name for recipe in profile.columns.values() for name in fields_in(recipe)] if profile else []
    if len(files) != 1 or take.layout or not names:
        return take
    paths = [path for path, _ in take.streams if path]
    if any(lies_in(one, path) for name in names for one in meanings(name) for path in paths):
        return take
    return replace(take, streams=tuple(("" if stream.is_hdf5 else path, stream) for path, stream in take.streams))
