"""AgileX to RLDS the usual way: a plain builder that yields decoded steps, and leaves the rest to TFDS.

python -m benchmarks.baseline_tfds AGILEX_DIR DATA_DIR
"""

import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from PIL import Image

CAMERAS = ("cam_high", "cam_left_wrist", "cam_right_wrist")


def agilex_steps(path: Path) -> Iterator[dict[str, Any]]:
    """Trimmed, and in true colour."""
    with h5py.File(path) as file:
        seen, text = file["observations"], file["instruction"][()].decode()
        qpos, qvel, action = seen["qpos"][:], seen["qvel"][:], file["action"][:]
        first = int((np.abs(qpos - qpos[0]) > 1e-2).any(axis=1).argmax()) - 1
        for step in range(max(first, 0), len(qpos)):
            stored = {name: Image.open(io.BytesIO(seen["images"][name][step])) for name in CAMERAS}
            observation = {name: np.asarray(image)[..., ::-1] for name, image in stored.items()}
            observation |= {"qpos": qpos[step], "qvel": qvel[step]}
            yield {"observation": observation, "action": action[step], "language_instruction": text}


def build(raw: Path, data_dir: str) -> None:
    import tensorflow_datasets as tfds

    class PlainAgilex(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self) -> tfds.core.DatasetInfo:
            picture = tfds.features.Image(shape=(480, 640, 3), encoding_format="jpeg")
            joints = tfds.features.Tensor(shape=(14,), dtype=np.float32)
            observation = dict.fromkeys(CAMERAS, picture) | {"qpos": joints, "qvel": joints}
            steps = {"observation": observation, "action": joints, "language_instruction": tfds.features.Text()}
            features = tfds.features.FeaturesDict({"steps": tfds.features.Dataset(steps)})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Iterator[tuple[str, dict[str, Any]]]:
            for path in sorted(raw.rglob("*.hdf5")):
                yield str(path), {"steps": list(agilex_steps(path))}

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    PlainAgilex(data_dir=data_dir).download_and_prepare()


if __name__ == "__main__":
    build(Path(sys.argv[1]), sys.argv[2])
