"""An output that needs an unknown fact is refused before anything is converted."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.facts import BGR, FIELD_SPACES, RGB, Facts
from robo_datasets.core.info import Info
from robo_datasets.core.survey import sample
from robo_datasets.core.transform import Bound, Unchanged
from robo_datasets.errors import BadEpisode, SeveralCauses
from robo_datasets.io.text import plain_number
from robo_datasets.jobs.manifest import OVERWRITE_ADVICE
from robo_datasets.jobs.state import State
from robo_datasets.jobs.target import Plan
from robo_datasets.options import flag
from robo_datasets.transforms.spaces.joining import differing_fields, with_joined_spaces

_WIDEST_PICTURE = 480


def missing_facts(plan: Plan) -> dict[str, str]:
    """The refusal for each fact that the plan needs and the input lacks, by the fact's name."""
    info = plan.finished().info
    facts, refusals = info.facts, {}
    if not facts.fps:
        refusals["fps"] = f"{info.place} states no usable frame rate, and its recorder is unknown: pass --fps"
    if facts.lacks_jpeg_order:
        refusals["jpeg_order"] = (
            f"nothing in {info.place} says whether red and blue are swapped in its images, as OpenCV leaves them: "
            "pass --jpeg-order bgr if they are, and --jpeg-order rgb if not"
        )
    return {name: text for name, text in refusals.items() if name in plan.needs_facts and not facts.is_placeholder}


def require_facts(plan: Plan, state: State | None = None) -> None:
    """`state` is that of the output, if there is one."""
    causes = list(filter(None, [plan.finished().info.refusal])) if plan.needs_facts else []
    for name, refusal in missing_facts(plan).items():
        if name == "jpeg_order" and (picture := _picture_in_both_orders(plan.dataset)):
            refusal += f". {picture} shows a frame in both channel orders"
        if state and state.published and (earlier := state.published.fact(name)):
            refusal += (
                f". {state.out} was made with {flag(name)} {plain_number(earlier) if name == 'fps' else earlier}: "
                f"with that value it is updated without converting again, and another needs {OVERWRITE_ADVICE}"
            )
        causes.append(refusal)
    if causes:
        raise SeveralCauses(*causes)


def _picture_in_both_orders(dataset: Dataset) -> Path | None:
    """Saves a frame as RGB and as BGR in the temporary folder, since OUT stays as it is. None if none can be read."""
    from PIL import Image, ImageDraw

    facts = dataset.info.facts
    for reading in sample(replace(dataset, steps=())):
        cameras = reading.value.cameras if reading.value else {}
        for camera in (camera for key, camera in cameras.items() if key in facts.unordered_cameras):
            with suppress(BadEpisode):
                stored = replace(camera, swapped=False)[len(camera) // 2][..., :3]
                height = round(_WIDEST_PICTURE * len(stored) / stored.shape[1]) or 1
                both = Image.new("RGB", (2 * _WIDEST_PICTURE + 10, height + 40), "white")
                for place, (order, pixels) in enumerate(((RGB, stored), (BGR, stored[..., ::-1]))):
                    left = place * (_WIDEST_PICTURE + 10)
                    both.paste(Image.fromarray(pixels.copy()).resize((_WIDEST_PICTURE, height)), (left, 40))
                    ImageDraw.Draw(both).text((left + 8, 6), f"--jpeg-order {order}", "black", font_size=22)
                path = Path(tempfile.mkdtemp(prefix="robo_datasets-"), "jpeg_order.png")
                both.save(path)
                return path
    return None


@dataclass(frozen=True, repr=False)
class _AsBefore(Unchanged):
    facts: Facts

    def bind(self, info: Info) -> Bound:
        known = {name: getattr(self.facts, name) or getattr(info.facts, name) for name in self.facts.to_json()}
        return self, info.with_facts(**known)


@dataclass(frozen=True, repr=False)
class _WithEarlierEpisodes(Unchanged):
    """An output claims only what holds for all its episodes, and has a way back for each of their robots."""

    earlier: Facts

    def bind(self, info: Info) -> Bound:
        before = info.with_facts(spaces=self.earlier.spaces, ways_back=self.earlier.ways_back)
        if info.facts.is_placeholder:
            return self, before
        if next(differing_fields(self.earlier, info.facts), None):
            return self, info  # which the job refuses
        return self, replace(info, facts=with_joined_spaces(info.facts, {"earlier": before, "appended": info}))


def with_facts_of_output(plan: Plan, state: State, *, append: bool) -> Plan:
    """An input of which no recording can be read, as in a week without new ones, has the facts of OUT."""
    dataset, stored = plan.dataset, state.published.facts if state.published else {}
    if FIELD_SPACES in stored and append:
        plan = replace(plan, finishing=(*plan.finishing, _WithEarlierEpisodes(Facts.from_json(stored))))
    if not (dataset.info.facts.is_placeholder and stored):
        return plan
    return replace(plan, dataset=replace(dataset, steps=(_AsBefore(Facts.from_json(stored)), *dataset.steps)))
