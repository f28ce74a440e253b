"""An output against what its state remembers: nothing excluded, doubled, held out or private may be in it."""

from collections.abc import Iterator
from dataclasses import dataclass

from robo_datasets.core.problems import Problem, Problems
from robo_datasets.core.sides import VAL
from robo_datasets.io.storage.paired import IN_VAL, VAL_SUFFIX
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs import format_3
from robo_datasets.jobs.ledger import Conversion, Ledger
from robo_datasets.jobs.manifest import MERGED, Manifest
from robo_datasets.jobs.receipt import signature
from robo_datasets.jobs.state import State
from robo_datasets.jobs.state_files import IGNORE_FILE, STATE_FOLDER, with_state_ignored

_RUN_AGAIN = "the same command fixes that"


@dataclass(frozen=True)
class Record:
    """The state of an output. That of `OUT_val` lies in OUT, where its files' paths have a `prefix`."""

    state: State
    prefix: str = ""

    @classmethod
    def of(cls, folder: AnyPath) -> "Record":
        own = State(folder)
        own.refresh()
        if not own.published and folder.name.removesuffix(VAL_SUFFIX) not in ("", folder.name):
            main = State(folder.parent / folder.name.removesuffix(VAL_SUFFIX))
            main.refresh()
            if main.has_val_files:
                return cls(main, IN_VAL)
        return cls(own)

    def ledger(self) -> Ledger:
        return Ledger.read(self.state, self.state.published) if self.state.published else Ledger()

    def check_files(self, problems: Problems, edits: Problems | None = None) -> None:
        """A file that has another size than we gave it goes to `edits`, if that is given."""
        published = self.state.published
        if published and not published.result:
            problems.add("", "", "its last run stopped while finishing; run it again")
        for path, (_, size) in published.files.items() if published else ():
            found = self.state.folder.size(path)
            if path.startswith(IN_VAL) == bool(self.prefix):
                listed_in = problems if edits is None or found is None else edits
                shown = "missing" if found is None else f"{found} bytes"
                listed_in.expect(path.removeprefix(self.prefix), "", shown, f"{size} bytes")

    def check_episodes(self, ledger: Ledger, problems: Problems, notes: list[Problem]) -> None:
        """What an earlier release did as its manual said, and an update changes, is a note."""
        if not (published := ledger.published) or self.prefix:
            return
        for one in _excluded_among(ledger, published):
            problems.add(one.name, "", f"is here, although it is excluded; {_RUN_AGAIN}")
        for one, other in _merged_twice(ledger) if published.kind == MERGED else ():
            problems.add(one.entry.id, "", f"is here twice, also as {other.entry.id}; merge only one of their folders")
        if len(ledger.sides) > 1 and all(side.split != VAL for side in ledger.sides):
            problems.add(
                "",
                "",
                "--val-fraction has put no episode into the validation split; --overwrite draws the splits again, "
                "and deletes every episode that is not in the input",
            )
        if self._trains_on_val(ledger, published):
            message = f"holds the validation episodes too, and trainers take all that they find; {_RUN_AGAIN}"
            (problems if published.settings.get("trainer") else notes).append(Problem("", "", message))
        if with_state_ignored(self.state.folder.read(IGNORE_FILE)) is not None:
            message = f"does not name {STATE_FOLDER}/, so an upload would publish what was left out; {_RUN_AGAIN}"
            (notes if published.is_before_format_4 else problems).append(Problem(IGNORE_FILE, "", message))

    def _trains_on_val(self, ledger: Ledger, published: Manifest) -> bool:
        settings, held_out = published.settings, [one for one in ledger.held if one.entry.split == VAL]
        if not (held_out and settings.get("val_fraction")) or settings.get("split") or self.state.has_val_files:
            return False
        is_for_rdt = settings["command"] == "export tfrecord" and held_out[0].receipt.episodes[0].facts["path"]
        return bool(settings["command"] == "export lerobot" or is_for_rdt)


def _excluded_among(ledger: Ledger, published: Manifest) -> list[Conversion]:
    excluded = ledger.excluded
    if published.is_before_format_4:
        excluded = list(format_3.excluded_by(published, (one.recording for one in ledger.held)))
    signatures = {signature(one.entry) for one in excluded}
    return [one for one in ledger.held if signatures and signature(one.entry) in signatures]


def _merged_twice(ledger: Ledger) -> Iterator[tuple[Conversion, Conversion]]:
    """One file through a folder and through its subfolder, which earlier releases did not refuse."""
    seen: dict[object, list[Conversion]] = {}
    for one in (one for one in ledger.held if not one.entry.edits):
        alike = seen.setdefault((one.recording.old_hash, repr(format_3.file_stamp(one.entry))), [])
        for other in alike if one.recording.old_hash else ():
            short, long = sorted((one.entry.id, other.entry.id), key=len)
            if long.endswith(f"/{short}"):
                yield one, other
        alike.append(one)
