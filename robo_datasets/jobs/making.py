"""The record of how an output was made, which is published with it, and so has no local path and no private name."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from robo_datasets.core.profile import DEFINITIONS
from robo_datasets.core.source import input_name
from robo_datasets.io.text import plain_number, read_object, write_json
from robo_datasets.jobs.keys import as_json
from robo_datasets.jobs.manifest import Files, Manifest
from robo_datasets.jobs.receipt import signature
from robo_datasets.jobs.state import State
from robo_datasets.jobs.state_files import STATE_FOLDER, load, save
from robo_datasets.jobs.summary import counted
from robo_datasets.jobs.target import Target
from robo_datasets.jobs.update import Update
from robo_datasets.options import BY_HAND, FOR_TRAINER_SETTING, PATTERNS, SIDE_FILES, split_at_commas
from robo_datasets.output_options import PIPELINE_FORMAT, TFDS, VERSION_KEY
from robo_datasets.transforms.profiles.shipped import row_name
from robo_datasets.version import __version__

RECORD_FILE = "robo_datasets.json"
MADE_BY, PIPELINE, REMARKS = "made_by", "pipeline", "remarks"  # among its keys
_RUNS_FILE, _RUNS_FORMAT = f"{STATE_FOLDER}/runs.json", 1
_ABOUT = (
    "To repeat this, copy this file beside its inputs and give it to `robo-datasets run`. "
    "The files that it names are not published, but for the profiles, whose content is here."
)
_OF_ONE_RUN = (*PATTERNS, *BY_HAND)  # all other options hold for the episodes of earlier runs too
_LISTS_WITH_COMMAS = ("drop_episodes", "drop_fields", "rename")  # the same, whether typed as one text or as several


@dataclass(frozen=True)
class GivenInput:
    """One input of a job.

    Attributes:
        name: The end of its path.
        places: What its episodes have as `Entry.input`.
        options: Its own, in a merge.
    """

    name: str
    places: Sequence[str]
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def at(cls, place: str) -> "GivenInput":
        return cls(input_name(place), [place])


@dataclass(frozen=True)
class Making:
    """What a run was asked for, under the keys of a pipeline file, and still with its paths and patterns.

    Attributes:
        output: Its format and its options, without its place.
        beyond_a_file: All that it does and that a pipeline file cannot say, such as "a Python function".
    """

    inputs: Sequence[GivenInput]
    edits: Mapping[str, Any]
    output: Mapping[str, Any]
    beyond_a_file: Sequence[str] = ()


class RecordedTarget(Target):
    """A result that may be handed on, and so says how it was made."""

    record_file = RECORD_FILE  # the target may have keys of its own in it
    making: Making | None = None


@dataclass(frozen=True)
class Record:
    file: str
    content: Mapping[str, Any]

    def write(self, folder: Path) -> None:
        path = folder / self.file
        write_json(path, {**self.content, **(read_object(path) if path.exists() else {})}, indent=2)


def without_record(files: Files) -> Files:
    """The files other than the record, on which no trainer's statistics depend."""
    return {path: file for path, file in files.items() if path.rpartition("/")[2] != RECORD_FILE}


def record_of(target: Target, job: Manifest, update: Update, state: State) -> Record | None:
    """`job` still has the input's episodes as its origin.

    Also notes this run in the state, since a later one may keep its episodes without knowing its inputs.
    """
    if not (isinstance(target, RecordedTarget) and (making := target.making)):
        return None
    in_out = dict.fromkeys(one.entry.input for one in update.held)
    profiles: dict[str, Any] = {}
    edits = _publishable(making.edits, profiles)
    run = {
        MADE_BY: f"robo_datasets {__version__}",
        "inputs": list(map(_noted, making.inputs)),
        "edits": {key: value for key, value in edits.items() if key in _OF_ONE_RUN},
    }
    earlier = _earlier_runs(run, in_out, {one.entry.input for one in update.aside}, state)
    shown = _shown(run, in_out)
    output = {"format": making.output["format"], "data_dir" if making.output["format"] == TFDS else "path": "out"}
    outputs = [output | _publishable(making.output, profiles)]
    record = {
        MADE_BY: run[MADE_BY],
        "about": _ABOUT,
        PIPELINE: {VERSION_KEY: PIPELINE_FORMAT, "inputs": shown["inputs"], "edits": edits, "outputs": outputs},
        "profiles": shown.get("profiles", {}) | profiles,
        "earlier_runs": earlier,
        REMARKS: _remarks(making, job, update, has_earlier_runs=bool(earlier)),
    }
    return Record(target.record_file, {key: value for key, value in record.items() if value})


def _noted(given: GivenInput) -> dict[str, Any]:
    """An input in the form in which `runs.json` keeps it."""
    profiles: dict[str, Any] = {}
    keys = {"path": given.name} | _publishable(given.options, profiles, f"{given.name.replace('/', '_')}_")
    return {"places": list(given.places), "keys": keys, "profiles": profiles}


def _shown(run: Mapping[str, Any], in_out: Collection[str]) -> dict[str, Any]:
    """An input that has no episode in OUT may have been excluded, and then its name is private."""
    inputs, profiles = [], dict[str, Any]()
    for number, one in enumerate(run["inputs"], 1):
        is_here = any(place in in_out for place in ("", *one["places"]))  # state format 1 has no places
        inputs.append(one["keys"] if is_here else {"path": f"input_{number}"})
        profiles |= one["profiles"] if is_here else {}
    return {**run, "inputs": inputs} | ({"profiles": profiles} if profiles else {})


def _publishable(options: Mapping[str, Any], profiles: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Files are named and no more, so that a run without them is refused. Adds a profile's content to `profiles`."""
    found = {}
    for key, value in sorted(options.items()):
        content = _content_of_profile(value) if key == "profile" else None
        if key in PATTERNS:  # they name what was left out
            value = f"{prefix}{key}.txt"
        elif key in _LISTS_WITH_COMMAS:
            value = list(split_at_commas(value))
        elif key in SIDE_FILES or content is not None:
            value = prefix + (PurePosixPath(value).name if isinstance(value, str) else f"{key}.json")
        if content is not None:
            profiles[value] = content
        found[key] = plain_number(value) if isinstance(value, float) else value
    return as_json(found)


def is_profile_file(choice: str) -> bool:
    """Whether a value of `--profile` is a file, and not a profile's name."""
    return choice not in ("auto", "none") and not row_name(choice) and ("/" in choice or Path(choice).is_file())


def _content_of_profile(choice: str | Mapping[str, Any]) -> dict[str, Any] | None:
    """None for a profile that is given by its name."""
    if isinstance(choice, str):
        if not is_profile_file(choice):
            return None
        path, choice = Path(choice).expanduser(), {}
        with suppress(ValueError):  # a `Dataset` has read it, perhaps long ago
            choice = read_object(path)
    folder = {DEFINITIONS: PurePosixPath(choice[DEFINITIONS]).name} if choice.get(DEFINITIONS) else {}
    return as_json({**choice, **folder})


def _earlier_runs(
    run: Mapping[str, Any], in_out: Collection[str], aside: Collection[str], state: State
) -> list[dict[str, Any]]:
    """The runs that brought episodes of other inputs than this run's. A place belongs to the last run that had it."""
    stored = load(state.folder, _RUNS_FILE) or {}
    before = stored["runs"] if stored.get("format") == _RUNS_FORMAT else []
    own = sorted({place for one in run["inputs"] for place in one["places"]})
    others = {*in_out, *aside} - {"", *own}
    runs = [{**one, "places": places} for one in before if (places := sorted(others.intersection(one["places"])))]
    if (now := {"format": _RUNS_FORMAT, "runs": [*runs, {"places": own, "run": run}]}) != stored:
        save(state.folder, _RUNS_FILE, now)
    found = [_shown(one["run"], in_out) for one in runs if any(place in in_out for place in one["places"])]
    unknown = others.difference(*(one["places"] for one in runs))
    if inputs := [{"path": input_name(place)} for place in in_out if place in unknown]:
        found.insert(0, {MADE_BY: "an earlier release, which noted no options of single inputs", "inputs": inputs})
    return found


def _remarks(making: Making, job: Manifest, update: Update, *, has_earlier_runs: bool) -> list[str]:
    """All that the record's pipeline would not repeat."""
    remarks = [f"It was made with {what}, which a pipeline file cannot hold" for what in making.beyond_a_file]
    in_input = {name: place for place, name in enumerate(job.origin.sample)}
    places = [in_input.get(signature(one.entry)) for one in update.held]
    present = [place for place in places if place is not None]
    is_appended = any(one.may_lack_source for one in update.held)
    if has_earlier_runs:
        remarks.append("It also holds episodes of other inputs, which `earlier_runs` lists")
    elif gone := len(places) - len(present):
        remarks.append(f"It keeps {counted(gone, 'episode')} that its inputs no longer give")
    if is_appended and present != sorted(present):
        remarks.append("Its episodes are in the order in which they were appended")
    if is_appended and (update.excluded or job.by_hand):
        remarks.append("It was run with --append, so the exclusions, drops, cuts and marks of any earlier run hold too")
    if (trainer := job.settings.get(FOR_TRAINER_SETTING)) and "for" not in making.output:
        remarks.append(f"Its state and its action are converted for {trainer}, which an earlier run asked for")
    return remarks
