"""What a dataset says about itself. A source gives it, each transform may change it, and a target is made of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from robo_datasets.core.captions import LANGUAGE_KEYS
from robo_datasets.core.conventions import STEP_FIELDS
from robo_datasets.core.facts import Fact, Facts
from robo_datasets.core.fields import Field, Fields
from robo_datasets.core.labels import Label
from robo_datasets.core.profile import ParsedProfile
from robo_datasets.core.space import Space
from robo_datasets.errors import ConversionError

PROFILED = "profiled"  # the kind of a dataset whose fields a profile has made


@dataclass(frozen=True)
class History:
    """What the steps so far have done, as far as later steps and outputs must know."""

    are_steps_edited: bool = False  # its steps or their numbers may differ from the source's
    unconverted: tuple[Space, Space] | None = None  # the state's and the action's, if either has been given another
    is_cut: bool = False  # a profile makes several episodes of a recording
    recorded_fps: Fact[float] = Fact()  # known if it has been resampled
    trimmed_by: float | None = None  # the threshold by which its still openings were cut
    profiles: tuple[ParsedProfile, ...] = ()
    requires_language: bool = False
    are_tasks_edited: bool = False
    task_edits: tuple[Any, ...] = ()  # the steps that edit tasks, which also apply to a stored wording
    may_override_task_edits: bool = False  # a later step may set tasks too, so replaying those edits is not enough
    runs_functions: bool = False  # a user's, which may give other episodes each time
    actions_before_function: Fact[str] = Fact()


def nothing_is_optional(_key: str) -> bool:
    return False


@dataclass(frozen=True)
class Info:
    """A dataset's fields and facts.

    Attributes:
        kind: Which fields to expect, whether raw or built. Builds store it.
        format: As `inspect` shows it.
        place: Its path or name, as messages show it.
        fields: Those of the steps, as far as they are known without a look at the episodes.
        earlier_fields: Those that were declared before a user's function changed them.
        metadata: The declared fields of whole episodes, by their RLDS paths.
        labels: The standard names of the fields that have such.
        is_optional: Whether an episode that lacks a field may have it filled in.
        usual_columns: The columns that its format has; any other is a user's own. None if it has no such list.
        is_users: Whether a user's code makes its episodes, which may then have any fields and metadata.
        profile: The source's own profile, which `auto` stands for.
        unknown_layout: The refusal of an output that needs a state and an action.
        refusal: Why no output or loop can take it, if only `inspect` can show this input.
        extras: Whatever its format has beside episodes. Steps pass it on unseen.
    """

    kind: str
    format: str
    place: str
    facts: Facts = Facts()
    fields: Fields | None = None
    earlier_fields: Fields = field(default_factory=dict)
    metadata: Fields = field(default_factory=dict)
    labels: Mapping[str, Label] = field(default_factory=dict)
    is_optional: Callable[[str], bool] = nothing_is_optional
    usual_columns: frozenset[str] | None = None
    is_users: bool = False
    profile: ParsedProfile | None = None
    unknown_layout: str | None = None
    refusal: str | None = None
    history: History = History()
    extras: object = None

    @property
    def fps(self) -> float | None:
        return self.facts.fps.value

    def with_facts(self, **facts: Any) -> "Info":
        return replace(self, facts=replace(self.facts, **facts))

    def with_history(self, **changes: Any) -> "Info":
        return replace(self, history=replace(self.history, **changes))

    def after_setting_tasks(self) -> "Info":
        """The info after a step that may set tasks, and is not among `History.task_edits`."""
        return self.with_history(may_override_task_edits=bool(self.history.task_edits))

    def is_users_own(self, key: str) -> bool:
        is_conventional = key in STEP_FIELDS or key in LANGUAGE_KEYS
        return self.usual_columns is not None and key not in self.usual_columns and not is_conventional

    def require_known_layout(self) -> None:
        if self.unknown_layout and not self.is_users:
            raise ConversionError(self.refusal or self.unknown_layout)

    def settled(self, found: Fields) -> Fields:
        """The fields that a survey found, in the types that are declared for them."""
        if self.fields:
            return {key: replace(one, shape=found.get(key, one).shape) for key, one in self.fields.items()}
        return {key: _as_declared(one, self.earlier_fields.get(key)) for key, one in found.items()}


def _as_declared(found: Field, declared: Field | None) -> Field:
    if declared is None or declared.is_camera != found.is_camera or found.is_wide:
        return found
    if declared.shape != found.shape:
        return replace(found, unit=declared.unit) if declared.dtype == found.dtype else found
    are_floats = found.dtype.startswith("float") and declared.dtype.startswith("float")
    if not are_floats and declared.dtype != found.dtype:
        return found
    return replace(declared, given_axes=found.given_axes or declared.given_axes)
