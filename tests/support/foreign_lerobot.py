"""LeRobot datasets as other programs write them, made without the package. A test changes one before it is written."""

import io
import json
from itertools import accumulate

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import robo_datasets as rd
from tests.support.helpers import QUICK, LeRobot
from tests.support.video_files import repeatable

TOP, STATE = "observation.images.top", "observation.state"
FPS, STEPS, SIZE = 10, 6, (48, 64)
VERSIONS = ["v3.0", "v2.1"]
_PATHS = {
    "v3.0": {
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    },
    "v2.1": {
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    },
}


class Foreign:
    """Step i of the whole dataset has the state [i, i], and a frame of the grey 20 + 8 i."""

    def __init__(self, version="v3.0", tasks=("pear", "plum", "fig"), task_of=(0, 1, 2)):
        self.version, self.tasks = version, dict(enumerate(tasks))
        self.features = {key: {"dtype": "int64", "shape": [1]} for key in ("frame_index", "episode_index", "index")}
        self.features |= {
            "task_index": {"dtype": "int64", "shape": [1]},
            "timestamp": {"dtype": "float32", "shape": [1]},
        }
        self.features |= {key: {"dtype": "float32", "shape": [2], "names": ["x", "y"]} for key in (STATE, "action")}
        self.features[TOP] = {"dtype": "video", "shape": [*SIZE, 3], "names": ["height", "width", "channels"]}
        self.steps = [np.arange(STEPS) + STEPS * number for number in range(len(task_of))]
        self.tables = [self._table(number, task) for number, task in enumerate(task_of)]
        self.videos = {TOP: [[np.full((*SIZE, 3), 20 + 8 * i, np.uint8) for i in ids] for ids in self.steps]}
        self.video_forms = {}  # by key, for `write_film`
        # These are laid over what `write` works out.
        self.info, self.rows, self.files = {}, [{"tasks": [tasks[task]]} for task in task_of], {}

    def _table(self, number, task):
        state = pa.array([[i, i] for i in self.steps[number].tolist()], pa.list_(pa.float32()))
        return {
            STATE: state,
            "action": state,
            "timestamp": np.float32(np.arange(STEPS) / FPS),
            "frame_index": np.arange(STEPS),
            "episode_index": [number] * STEPS,
            "index": self.steps[number],
            "task_index": [task] * STEPS,
        }

    def add(self, key, feature, value, kind=None):
        """A column that holds `value(i)` at step i. With no `feature`, info.json does not declare it."""
        self.features |= {key: feature} if feature else {}
        for table, ids in zip(self.tables, self.steps, strict=True):
            table[key] = pa.array([value(int(i)) for i in ids], kind)
        return self

    def add_pictures(self, key, shape, file, **feature):
        feature = {"dtype": "image", "shape": list(shape), "names": ["height", "width", "channels"]} | feature
        kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
        return self.add(key, feature, lambda i: {"bytes": file(i), "path": None}, kind)

    def drop(self, key):
        self.features.pop(key, None)
        for table in self.tables:
            del table[key]
        return self

    def keep_rows(self, rows):
        """Leaves the videos whole."""
        for number, table in enumerate(self.tables):
            table.update({key: pa.array(column).take(rows) for key, column in table.items()})
            table.update(frame_index=np.arange(len(rows)), index=np.arange(len(rows)) + len(rows) * number)
        return self

    def write(self, root):
        tables = [pa.table(table) for table in self.tables]
        rows = [{"episode_index": number, "length": len(table)} for number, table in enumerate(tables)]
        (self._write_packed if self.version == "v3.0" else self._write_apart)(root, tables, rows)
        info = {"codebase_version": self.version, "robot_type": "arm", "fps": FPS, "chunks_size": 1000}
        info |= {"total_episodes": len(tables), "total_frames": sum(map(len, tables)), "total_tasks": len(self.tasks)}
        info |= {"splits": {"train": f"0:{len(tables)}"}, "features": self.features} | _PATHS[self.version]
        for name, content in {"meta/info.json": json.dumps(info | self.info), **self.files}.items():
            _at(root, name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return root

    def _write_packed(self, root, tables, rows):
        pq.write_table(pa.concat_tables(tables), _at(root, "data/chunk-000/file-000.parquet"))
        for row, end in zip(rows, accumulate(map(len, tables)), strict=True):
            row |= {"data/chunk_index": 0, "data/file_index": 0}
            row |= {"dataset_from_index": end - row["length"], "dataset_to_index": end}
        for key, films in self.videos.items():
            frames = [one for film in films for one in film]
            write_film(_at(root, f"videos/{key}/chunk-000/file-000.mp4"), frames, self.video_forms.get(key))
            for row, film, end in zip(rows, films, accumulate(map(len, films)), strict=True):
                place = {"chunk_index": 0, "file_index": 0}
                place |= {"from_timestamp": (end - len(film)) / FPS, "to_timestamp": end / FPS}
                row |= {f"videos/{key}/{name}": value for name, value in place.items()}
        pq.write_table(pa.Table.from_pylist(self._listed(rows)), _at(root, "meta/episodes/chunk-000/file-000.parquet"))
        tasks = pd.DataFrame({"task_index": list(self.tasks)}, index=list(self.tasks.values()))
        tasks.to_parquet(root / "meta/tasks.parquet")

    def _write_apart(self, root, tables, rows):
        for number, table in enumerate(tables):
            pq.write_table(table, _at(root, f"data/chunk-000/episode_{number:06d}.parquet"))
            for key, films in self.videos.items():
                path = _at(root, f"videos/chunk-000/{key}/episode_{number:06d}.mp4")
                write_film(path, films[number], self.video_forms.get(key))
        tasks = [{"task_index": number, "task": task} for number, task in self.tasks.items()]
        for name, lines in (("episodes", self._listed(rows)), ("tasks", tasks)):
            _at(root, f"meta/{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    def _listed(self, rows):
        """An episode whose own row is None is not listed."""
        return [row | own for row, own in zip(rows, self.rows, strict=True) if own is not None]


def _at(root, name):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    return root / name


def write_film(path, frames, form=None):
    """Frames of uint16 are the 12-bit codes of a depth video, unless `form` has another codec and pixel formats."""
    codec, given, stored, options = "libx264", "rgb24", "yuv420p", {"g": "2", "crf": "5"}
    if frames[0].dtype == np.uint16:
        codec, given, stored, options = (
            "libx265",
            "gray12le",
            "gray12le",
            {"x265-params": "lossless=1:keyint=2:log-level=0"},
        )
    codec, given, stored, options = form or (codec, given, stored, options)
    height, width = frames[0].shape[:2]
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, FPS, repeatable(codec, options), height=height, width=width, pix_fmt=stored)
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, given)))
        file.mux(stream.encode())


def picture_file(pixels, kind="PNG", mode=None, **settings):
    image, file = Image.fromarray(pixels), io.BytesIO()
    (image.convert(mode) if mode else image).save(file, kind, **settings)
    return file.getvalue()


def steps_shown(frames):
    """The steps whose greys these frames have."""
    return [round((frame.mean() - 20) / 8) for frame in np.asarray(frames)]


def convert(source, out, version="v3.0", run=QUICK, inputs=None, profile=None, **options):
    """The export and its summary, once `verify` has found nothing wrong with it."""
    options, inputs = (
        rd.LeRobotOptions(format_version=version, **options),
        rd.InputOptions(**{"profile": profile} | (inputs or {})),
    )
    summary = rd.export_lerobot(source, out, options=options, inputs=inputs, run=run)
    problems = rd.verify(out, against=source, read_all=True, quiet=True).problems
    assert not problems, problems
    return LeRobot(out), summary


def said(summary):
    return "\n".join([*summary.warnings, *(failure.reason for failure in summary.failed)])
