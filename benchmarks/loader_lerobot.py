"""{random,streaming} DATASET: times lerobot's loaders, in its Python. Reports nothing unless torchcodec decodes."""

import json
import logging
import sys
from collections import deque
from contextlib import closing
from itertools import islice
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np

from benchmarks.sampling import BATCH, HORIZON, Figures, Stopwatch, at_random, mixing, report

# A whole epoch of each input would take minutes. The first samples pay for opening a decoder for each episode.
SKIPPED, STREAMED = 3 * BATCH, 10 * BATCH


def _streaming(options: dict[str, object]) -> dict[str, Figures]:
    from lerobot.datasets.streaming_dataset import StreamingLeRobotDataset

    warnings = BufferingHandler(sys.maxsize)
    logging.getLogger("lerobot.streaming.episode_cache").addHandler(warnings)
    dataset = StreamingLeRobotDataset("local/bench", **options)
    with closing(iter(dataset)) as stream:
        deque(islice(stream, min(SKIPPED, dataset.num_frames // 2)), 0)
        stopwatch = Stopwatch()
        places = [(int(one["episode_index"]), int(one["frame_index"])) for one in islice(stream, STREAMED)]
        figures = stopwatch.milliseconds(len(places))
    if any("PyAV" in record.getMessage() for record in warnings.buffer):  # it falls back by itself
        return {}
    return {"streaming": figures | mixing(np.array(places)) | {"samples": dataset.num_frames}}


def main(job: str, root: str) -> None:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from lerobot.utils.import_utils import get_safe_default_video_backend

    fps = json.loads(Path(root, "meta/info.json").read_text())["fps"]
    deltas = {"action": [step / fps for step in range(HORIZON)]}
    options = {"root": root, "delta_timestamps": deltas, "video_backend": "torchcodec", "return_uint8": True}
    if get_safe_default_video_backend() != "torchcodec":
        report()
    elif job == "streaming":
        report(**_streaming(options))
    else:
        dataset = LeRobotDataset("local/bench", **options)
        report(lerobot=at_random(dataset.__getitem__, len(dataset)))


if __name__ == "__main__":
    main(*sys.argv[1:])
