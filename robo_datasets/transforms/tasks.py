"""Sets and corrects tasks."""

import difflib
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from robo_datasets.core.captions import (
    LANGUAGE_KEYS,
    LISTED_TASKS,
    TASK,
    decode_codes,
    encode_codes,
    holds_codes,
    holds_texts,
    is_embedding,
    is_language,
    language_columns,
    non_blank,
)
from robo_datasets.core.episode import SOURCE_INPUT, Episode, short_name
from robo_datasets.core.fields import TEXT, Field
from robo_datasets.core.info import Info
from robo_datasets.core.parts import id_of_whole
from robo_datasets.core.selection import Names, Patterns, escape, names_of
from robo_datasets.core.sending import PickledOnce
from robo_datasets.core.transform import MATCHES, Bound, Diagnostics, Edit, Spec, not_bound, once_bound
from robo_datasets.core.wording import NAMESAKE, PATH_ENTRY, TEXT_ENTRY, with_task_history
from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import as_path
from robo_datasets.io.text import read_object
from robo_datasets.options import InputOptions

_PARTS = ("paths", "texts")
_FORM = '{"paths": {GLOB: TEXT}, "texts": {OLD: NEW}}'


def _plain(text: str) -> str:
    """The text in a form that is equal for texts that look equal."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _require_task(text: object, of: str) -> None:
    if not (isinstance(text, str) and text.strip() and text.encode(errors="replace").decode() == text):
        raise ValueError(f"has {text!r:.60} as the task{of}; expected text that is not blank")


def _checked(given: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """Raises ValueError with the cause."""
    for key in given.keys() - set(_PARTS):
        close = difflib.get_close_matches(key.lower(), _PARTS, n=1)
        raise ValueError(
            f"has the key {key!r:.60}; " + (f"did you mean {close[0]!r}?" if close else f"expected {_FORM}")
        )
    parts: dict[str, Any] = {key: {} if given.get(key) is None else given[key] for key in _PARTS}
    for key, part in parts.items():
        if not isinstance(part, Mapping) or not all(isinstance(entry, str) for entry in part):
            raise ValueError(f"has {part!r:.60} under {key!r}; expected {_FORM}")
        for entry, text in part.items():
            _require_task(text, f" of {entry!r:.60}")
    if "" in map(str.strip, parts["paths"]):
        raise ValueError('has an empty path; "*" names every episode')
    if "" in map(_plain, parts["texts"]):
        raise ValueError("has an empty text to replace; --default-task fills blanks")
    return {key: dict(part) for key, part in parts.items()}


@dataclass(frozen=True)
class SetTasks(PickledOnce, Edit):
    """One task for all episodes; or tasks by their paths, and corrections of texts.

    Attributes:
        task: For every episode.
        paths: The task, by a glob as `--exclude` takes it. Of several that match, the most exact one counts.
        texts: The new text, by the old one, for episodes that no path matches.
        file: A JSON file that has `paths` and `texts`.
    """

    task: str | None = None
    paths: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    texts: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    file: str | os.PathLike[str] | None = field(default=None, kw_only=True)
    _patterns: Patterns | None = once_bound()

    def __post_init__(self) -> None:
        if self._patterns is not None:
            return
        if [self.task is not None, bool(self.paths or self.texts), self.file is not None].count(True) > 1:
            raise ConversionError("give either --task, for all episodes, or --tasks")
        try:
            if self.task is not None:
                _require_task(self.task, "")
            given = {"paths": self.paths, "texts": self.texts} if self.file is None else read_object(as_path(self.file))
            for key, part in _checked(given).items():
                object.__setattr__(self, key, part)
        except ValueError as error:
            raise ConversionError(f"{self.file or self._flag} {error}") from None

    @classmethod
    def from_options(cls, options: InputOptions) -> Self:
        stored: Any = options.tasks
        return cls(options.task, **stored) if isinstance(stored, Mapping) else cls(options.task, file=options.tasks)

    @property
    def _flag(self) -> str:
        return "--tasks" if self.task is None else "--task"

    def bind(self, info: Info) -> Bound:
        """Language embeddings go, since they are of the old texts."""
        bound = replace(self, _patterns=Patterns(list(self.paths), as_path(info.place), Names(())))
        fields = info.fields and {key: one for key, one in info.fields.items() if not is_embedding(key)}
        return bound, replace(
            info.with_history(are_tasks_edited=True, task_edits=(*info.history.task_edits, bound)),
            fields=fields and {TASK: Field(TEXT), **fields},
            labels={key: label for key, label in info.labels.items() if not is_embedding(key)},
        )

    def spec(self) -> Spec:
        if self.task is not None:
            return Spec.of_edit(task=self.task)
        content = {"paths": self.paths, "texts": self.texts}
        return Spec.of_edit(tasks=content if self.file is None else str(as_path(self.file).resolve()))

    def diagnostics(self) -> Diagnostics:
        paths = {PATH_ENTRY + glob: f"--tasks: the path {glob} matches no episode" for glob in self.paths}
        texts = {TEXT_ENTRY + old: f"--tasks: no episode has the text {old!r}" for old in self.texts}
        return Diagnostics(entries=paths | texts)

    def __call__(self, episode: Episode) -> Iterator[Episode]:
        if self._patterns is None:
            raise not_bound(self)
        task = self._task_for(episode)
        edited = self._corrected(episode) if task is None else self._with_task(episode, task)
        episode.counters[self._flag, "episodes changed"] += edited.captions != episode.captions
        # An embedding is of the old text, and all episodes must have the same fields.
        if embeddings := list(filter(is_embedding, episode.columns)):
            episode.counters.update((self._flag, f"episodes without {short_name(key)}") for key in embeddings)
            edited = edited.replace(dict.fromkeys(embeddings))
        yield with_task_history(edited, episode)

    def _task_for(self, episode: Episode) -> str | None:
        """The task that the whole episode is given, if any. Counts the entries that match the episode."""
        assert self._patterns is not None
        names = [*names_of(episode.id, episode.source), *names_of(id_of_whole(episode.id), episode.source)]
        if of_merge := episode.metadata.get(SOURCE_INPUT):
            names += [f"{of_merge}/{name}" for name in names]
        globs = self._patterns.entries_matching(*names)
        if NAMESAKE in episode.metadata:
            exact = self._patterns.entries_naming(*names)
            globs = [glob for glob in globs if glob not in exact]
        episode.counters.update((MATCHES, PATH_ENTRY + glob) for glob in globs)
        episode.counters.update((MATCHES, TEXT_ENTRY + old) for old in map(self._entry_for, episode.captions) if old)
        best = max(globs, key=lambda glob: (glob == escape(episode.id), _exactness(glob)), default=None)
        return self.task if best is None else self.paths[best]

    def _with_task(self, episode: Episode, task: str) -> Episode:
        wordings = [key for key in episode.columns if key.startswith(f"{TASK}_") and key in LANGUAGE_KEYS]
        if any(holds_texts(episode[key]) and non_blank(list(episode[key])) for key in wordings):
            episode.counters[self._flag, "episodes whose other wordings are dropped"] += 1
        lists = {name: [task] for name, value in episode.metadata.items() if _lists_tasks(name, value) and value}
        return episode.replace(task=task, metadata=lists | {LISTED_TASKS: None})

    @cached_property
    def _by_plain_text(self) -> dict[str, str]:
        return {_plain(old): old for old in self.texts}

    def _entry_for(self, text: str) -> str | None:
        return text if text in self.texts else self._by_plain_text.get(_plain(text))

    def _new(self, text: str) -> str:
        return self.texts[old] if (old := self._entry_for(text)) else text

    def _corrected(self, episode: Episode) -> Episode:
        """The episode with each old text replaced wherever it stands. Other instructions stay."""
        columns, metadata = dict(episode.columns), dict(episode.metadata)
        for key in filter(is_language, episode.columns):
            if holds_texts(columns[key]):
                columns[key] = self._all_new(columns[key])
            elif holds_codes(columns[key]) and any(map(self._entry_for, old := decode_codes(columns[key]))):
                columns[key] = encode_codes(key, self._all_new(old), columns[key])
        for name, value in episode.metadata.items():
            if name in LANGUAGE_KEYS and isinstance(value, str):
                metadata[name] = self._new(value)
            elif _lists_tasks(name, value):
                texts = list(map(self._new, value))
                metadata[name] = list(dict.fromkeys(texts)) if name in ("captions", LISTED_TASKS) else texts
        corrected = replace(episode, columns=columns, metadata=metadata)
        if TASK in columns:
            return corrected
        tasks = next(iter(language_columns(columns)), np.full(len(episode), corrected.task, object))
        return replace(corrected, columns=columns | {TASK: tasks})

    def _all_new(self, texts: np.ndarray) -> np.ndarray:
        new = {text: self._new(text) for text in set(texts)}
        return np.array([new[text] for text in texts], object)


def _lists_tasks(name: str, value: object) -> bool:
    return is_language(name) and isinstance(value, list) and all(isinstance(text, str) for text in value)


def _exactness(glob: str) -> int:
    return len(re.sub(r"[*?]", "", glob))
