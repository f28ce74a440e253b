"""Users' own functions as transforms: how they reach the workers, and how their faults are told."""

import dataclasses
import importlib
import linecache
import math
import os
import pickle
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from robo_datasets.core.episode import Episode
from robo_datasets.core.facts import Fact
from robo_datasets.core.fingerprint import Fingerprint, is_users_file, is_users_module
from robo_datasets.core.info import Info
from robo_datasets.core.parts import Whole
from robo_datasets.core.transform import Bound, Spec, Transform
from robo_datasets.core.way_back import WayBack
from robo_datasets.errors import BadEpisode, ConversionError, Filtered, UnlikeMost

Lines = dict[tuple[str, int], tuple[str, str]]  # see `Fingerprint.lines`


@contextmanager
def blaming_the_users_line(lines: Lines) -> Iterator[None]:
    """Turns any exception into BadEpisode. `lines` serves on a worker, which has no source of a notebook's cells."""
    try:
        yield
    except (Filtered, ConversionError):
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, BadEpisode) else f"{type(error).__name__}: {error}"
        raise BadEpisode(cause + _users_line(error, lines)) from error


def _users_line(error: Exception, lines: Lines) -> str:
    """Names the innermost line of the user's code in the error's traceback, if there is one."""
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        if is_users_file(code.co_filename) and is_users_module(module):
            here = code.co_filename, linecache.getline(code.co_filename, number).strip()
            file, text = here if here[1] else lines.get((f"{module}.{code.co_qualname}", number), here)
            return f", in {code.co_name} at {file}:{number}" + (f": {text}" if text else "")
    return ""


class UsersFunction:
    """Is pickled by value, so that lambdas and a notebook's functions run on every kind of worker."""

    def __init__(self, function: Callable[..., Any], role: str) -> None:
        if not callable(function):
            raise ConversionError(f"{role} needs a function, not {function!r:.60}")
        self.function = function
        self._lines: Lines = {}
        self._pickled: bytes | None = None

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def blaming(self) -> AbstractContextManager[None]:
        return blaming_the_users_line(self._lines)

    def snapshot(self) -> str:
        """Pickles the function as it is now, so that later changes reach no worker. Returns its fingerprint."""
        import cloudpickle

        found = Fingerprint(self.function)
        values = {}
        for place, value in found.module_values.items():
            with suppress(Exception):  # a worker then has what importing the module gives
                values[place] = cloudpickle.dumps(value)
        try:
            self._pickled = cloudpickle.dumps((self.function, values, found.lines, os.getpid()))
        except Exception as error:
            raise ConversionError(
                f"{self.name} cannot be sent to the workers ({error}). Open files and connections inside it"
            ) from None
        return str(found)

    def __getstate__(self) -> bytes | None:
        if self._pickled is None:
            self.snapshot()
        return self._pickled

    def __setstate__(self, pickled: bytes) -> None:
        self._pickled = pickled
        self.function, values, self._lines, process = pickle.loads(pickled)
        if process == os.getpid():
            return
        # A worker that starts afresh imports users' modules again, and would miss what was set in them since.
        for (module, name), value in values.items():
            with suppress(ImportError, ValueError):
                setattr(importlib.import_module(module), name, pickle.loads(value))


@dataclass(frozen=True, repr=False)
class Map(Transform):
    function: UsersFunction
    actions: Fact[str] = Fact()  # of what it gives, if the user says
    holds_rate: bool = False  # whether a later step or the output relies on the dataset's rate

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        with self.function.blaming():
            result = self.function.function(episode)
            is_several = isinstance(result, Iterable) and not isinstance(result, Episode | dict | str | np.ndarray)
            results = list(result) if is_several else [result]
        for one in results:
            if not isinstance(one, Episode):
                found = "None" if one is None else f"a {type(one).__name__}"
                raise BadEpisode(f"{self!r} gave {found}; expected an Episode, or a list of none or more")
            if self.holds_rate and one.fps and episode.fps and not math.isclose(one.fps, episode.fps):
                raise UnlikeMost(
                    f"{self!r} gave steps at {one.fps:g} fps, which would be taken for {episode.fps:g} fps. "
                    f"Change the frame rate with map(rd.Resample({one.fps:g})) instead of a stride"
                )
        if not results:
            raise Filtered(f"left out by {self!r}")
        whole = Whole(episode)
        for number, one in enumerate(_derived(result, episode) for result in results):
            yield whole.numbered(one, number) if len(results) > 1 else whole.with_own_captions(one)

    def bind(self, info: Info) -> Bound:
        """The function may have made deltas of the actions, or targets of the deltas."""
        declared = info.fields or info.earlier_fields
        usual = frozenset(declared) if info.usual_columns is None and declared else info.usual_columns
        before = info.facts.actions or info.history.actions_before_function
        lost = WayBack(lost=f"{self!r} has changed a state or an action that was not the robot's own")
        ways_back = dict.fromkeys(info.facts.ways_back, lost)
        info = info.after_setting_tasks().with_facts(actions=self.actions, spaces={}, ways_back=ways_back)
        info = info.with_history(are_steps_edited=True, runs_functions=True, actions_before_function=before)
        return self, dataclasses.replace(info, fields=None, earlier_fields=declared, usual_columns=usual, is_users=True)

    def spec(self) -> Spec:
        return Spec(functions=(self,))

    def __repr__(self) -> str:
        return f"map({self.function.name})"


def _derived(result: Episode, original: Episode) -> Episode:
    """A function's result, which may be made anew from arrays, as an episode of the same recording."""
    original.warnings.update(result.warnings)
    metadata = result.metadata
    if result.warnings is not original.warnings:
        metadata = {**original.metadata, **({"captions": []} if result.captions else {}), **metadata}
    derived = dataclasses.replace(
        original,
        columns=result.columns,
        cameras=result.cameras,
        metadata=metadata,
        bookkeeping=result.bookkeeping,
        names={**original.names, **result.names},
        fps=result.fps or original.fps,
    )
    keeps_tasks = result.task_history and derived.captions == original.captions
    return dataclasses.replace(derived, task_history=result.task_history if keeps_tasks else None)


@dataclass(frozen=True, repr=False)
class Filter(Transform):
    function: UsersFunction
    # Gives an episode as the dataset had it when the filter was added, if a later step has changed how it is read.
    as_it_was: Callable[[Episode], Episode] | None = None

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        seen = self.as_it_was(episode) if self.as_it_was else episode
        with self.function.blaming():
            answer = self.function.function(seen)
        if isinstance(answer, Episode) or (isinstance(answer, np.ndarray) and answer.size != 1):
            raise BadEpisode(
                f"{self!r} gave {'an Episode' if isinstance(answer, Episode) else 'an array'}; expected true or false"
            )
        if not answer:
            raise Filtered(f"left out by {self!r}")
        yield episode

    def bind(self, info: Info) -> Bound:
        return self, info.with_history(runs_functions=True)

    def spec(self) -> Spec:
        return Spec(functions=(self,))

    def __repr__(self) -> str:
        return f"filter({self.function.name})"
