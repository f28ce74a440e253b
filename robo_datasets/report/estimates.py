"""The size and time of each export, from really converting the start of one episode."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import fields_of
from robo_datasets.core.source import Source
from robo_datasets.errors import BadEpisode, ConversionError, Filtered
from robo_datasets.exporter.base import Exporter
from robo_datasets.exporter.lerobot.exporter import LeRobotExporter
from robo_datasets.exporter.tfrecord.exporter import TFRecordExporter
from robo_datasets.exporter.video.exporter import VideoExporter
from robo_datasets.io.storage.folder import DiskFolder
from robo_datasets.jobs.staging import STAGED, Stage
from robo_datasets.jobs.survey import with_found_shapes
from robo_datasets.options import LeRobotOptions, VideoOptions

_STEPS = 48


def estimate_exports(
    source: Source, episode: Episode, steps: dict[str, int], workers: int
) -> dict[str, dict[str, float]]:
    """`steps` is how many each export would write."""
    exporters: dict[str, Exporter] = {
        "tfrecord": TFRecordExporter(source),
        "lerobot": LeRobotExporter(source, LeRobotOptions(), VideoOptions()),
        "video": VideoExporter(source, VideoOptions()),
    }
    estimates = {}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, STAGED).mkdir(parents=True)
        stage = Stage(DiskFolder(Path(scratch), STAGED), "trial")
        for name, exporter in exporters.items():
            with suppress(BadEpisode, ConversionError, Filtered):  # the export itself will say why it cannot run
                exporter.adopt(with_found_shapes(source.declared_fields(), fields_of(episode)))
                exporter.write(episode[:3], stage)  # pays for the imports
                start = time.process_time()
                written = exporter.write(episode[:_STEPS], stage)
                seconds, scale = time.process_time() - start, steps[name] / written.steps
                size = sum(piece.size for piece in written.pieces)
                estimates[name] = {"bytes": round(size * scale), "seconds": round(1 + seconds * scale / workers, 1)}
    return estimates
