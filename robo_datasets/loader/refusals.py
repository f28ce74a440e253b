"""The inputs of whose pictures no samples can be made, each with the way out."""

import shlex
from pathlib import Path

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.source import Entry


def refusal_of_pictures(dataset: Dataset, entry: Entry) -> str | None:
    info, instead = dataset.info, "To train without images, take the cameras out with `map`"
    if not dataset.source.format.can_seek_pictures:
        cause = f"one image of {info.place} ({info.format}) cannot be read without reading many others"
        return f"{cause}, so it is too slow to train from. {way_to_export(dataset)}. {instead}"
    if not isinstance(dataset.source.path_of(entry.file), Path):
        cause = f"{info.place} is not on this machine, and each image would wait for the network"
        return f"{cause}. Download it. Or: {way_to_export(dataset)}"
    if info.facts.lacks_jpeg_order:
        return (
            f"nothing in {info.place} says whether red and blue are swapped in its images, as OpenCV leaves them: "
            'open it with InputOptions(jpeg_order="bgr") if they are, and "rgb" if not'
        )
    return None


def way_to_export(dataset: Dataset) -> str:
    places = dataset.source.describe().places
    is_named = len(places) == 1 and not dataset.info.is_users
    command = f", or `robo-datasets export lerobot {shlex.quote(places[0])} OUT`" if is_named else ""
    return f"Export it once with `rd.export_lerobot(data, OUT)`{command}, and train from OUT"
