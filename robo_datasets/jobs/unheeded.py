"""Warnings of what was asked for, or lies in the input, and has no part in the result."""

from collections.abc import Iterator, Mapping

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.source import Source
from robo_datasets.io.storage.paired import val_folder_of
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.text import some_of
from robo_datasets.options import HARMLESS_ELSEWHERE, OPPOSITES, changed_fields, flag
from robo_datasets.pipeline import pipeline_of


def job_warnings(dataset: Dataset, out: AnyPath | None = None) -> Iterator[str]:
    """A warning for each option that does nothing, each disagreement, and each dataset in the input but `out`."""
    yield from dataset.diagnostics.warnings
    source, given = dataset.source, changed_fields(dataset.options)
    built_with = source.describe().build_options
    for name, why in HARMLESS_ELSEWHERE.items():
        if name not in given or built_with.get(name):
            continue
        if (opposite := OPPOSITES.get(name, "")) in given:
            yield f"{flag(name)} does nothing with {flag(opposite)}"
        elif name not in source.format.takes or (name in OPPOSITES and not pipeline_of(dataset).use.as_builder):
            yield f"{flag(name)} does nothing here: {why}"
        elif built_with:
            yield f"{flag(name)} does nothing here: {source.root} was built without it"
    if "as_published" in given and not any(
        one.is_open_x or one.has_published_form for one in dataset.info.history.profiles
    ):
        yield "--as-published does nothing here: it is for the profiles of Open X-Embodiment and LIBERO"
    yield from input_warnings(source, out)


def input_warnings(source: Source, out: AnyPath | None = None) -> Iterator[str]:
    description, given, known = source.describe(), source.options.fps, source.info().facts.fps
    yield from description.warnings
    if given and known.is_settled and given != known.value and not source.options.resample:
        yield (
            f"--fps {given:g} only labels the steps, which the source states to be at {known.value:g} fps. "
            f"To change the frame rate, use --resample {given:g} instead"
        )
    yield from description.disagreements
    yield from left_out_warnings(description.left_out)
    if footage := source.unread_footage:
        yield f"{some_of(footage)} left out: the recordings are read without the files beside them"
    for path, name in source.neighbours.items():
        if not (out and path in (out, val_folder_of(out))):
            yield f"the {name} dataset in {path} is not part of this input; convert it on its own"


def left_out_warnings(reasons: Mapping[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(reasons.values()):
        yield f"{', '.join(name for name in reasons if reasons[name] == reason)} left out: {reason}"
