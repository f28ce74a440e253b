"""robomimic's behaviour cloning."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from robo_datasets.core.dataset import Dataset
from robo_datasets.core.info import Info
from robo_datasets.core.sides import TRAIN
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError
from robo_datasets.exporter.hdf5.layouts import SINGLE_FILE, mask_of
from robo_datasets.exporter.hdf5.trainers.common import Resolution, stored_cameras, stored_name
from robo_datasets.exporter.trainers.body import ACTION, STATE, Vector
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs.target import Converted, Outcome, Trainer
from robo_datasets.options import Hdf5Options

_CONFIG = "trainer/robomimic.json"
_BATCH_SIZE = 16


class DemoTrainer(Trainer):
    """A trainer that reads robomimic's layout. It observes the state, if there is one, and every colour camera.

    Attributes:
        vectors: The width of each observation that is no image, by its stored name.
    """

    title: str

    def __init__(self, info: Info, attachments: Mapping[str, str], options: Hdf5Options) -> None:
        super().__init__()
        self.action, self.cameras = Vector.of(ACTION, info, self.title), stored_cameras(info, options)
        state = Vector.of(STATE, info, self.title) if STATE in info.labels else None
        self.vectors = {stored_name(STATE, info, options): state.width} if state else {}
        if not (self.vectors or self.cameras):
            raise ConversionError(
                f"{self.title} needs a state or a colour camera, and {info.place} has neither; "
                "make one with --profile FILE"
            )
        observed = ", ".join([*self.vectors, *self.cameras])
        self.notes.append(f"For {self.title}: it observes {observed}, and its config normalises the actions")

    def foresee(self, dataset: Dataset, entries: Sequence[Entry]) -> Iterator[str]:
        chosen = dataset.options.split
        splits = [chosen] if chosen and chosen != "all" else list(dict.fromkeys(entry.split for entry in entries))
        self._require_train(splits)
        return iter(())

    def doubts(self, episodes: Converted, splits: Mapping[str, int]) -> Iterator[str]:
        # Filters and failures can empty a split that the listing had.
        self._require_train([split for split, count in splits.items() if count])
        return iter(())

    def _require_train(self, splits: Sequence[str]) -> None:
        if splits and TRAIN not in splits:
            raise ConversionError(
                f"{self.title}'s config trains on the split `train`, and these episodes are of {', '.join(splits)}; "
                "pass --layout robomimic in place of --for"
            )


class Robomimic(DemoTrainer):
    title = "robomimic"

    def files(self, outcome: Outcome, metadata: Path) -> Mapping[str, str]:
        steps = {TRAIN: 0, "valid": 0}
        for entry, written in outcome.episodes:
            steps[mask_of(entry.split)] = steps.get(mask_of(entry.split), 0) + written.steps
        validates = steps["valid"] > 0
        config = {
            "algo_name": "bc",
            "experiment": {
                "name": "robo_datasets",
                "validate": validates,
                "rollout": {"enabled": False},
                "render_video": False,
                "save": {"on_best_rollout_success_rate": False},
                "epoch_every_n_steps": 500,
                "validation_epoch_every_n_steps": 50,
            },
            "train": {
                "hdf5_filter_key": TRAIN,
                "hdf5_validation_filter_key": "valid" if validates else None,
                "hdf5_cache_mode": "low_dim",
                "hdf5_load_next_obs": False,
                "dataset_keys": ["actions"],
                "action_config": {"actions": {"normalization": "min_max"}},
                "num_data_workers": 2,
                # robomimic drops a batch that is not full, and fails on a split that has no full batch.
                "batch_size": min(_BATCH_SIZE, *filter(None, (steps[TRAIN], steps["valid"]))),
                "num_epochs": 600,
                "seq_length": 10,
            },
            "algo": {"actor_layer_dims": [], "gmm": {"enabled": True}, "rnn": {"enabled": True, "hidden_dim": 1000}},
            "observation": {
                "modalities": {"obs": {"low_dim": list(self.vectors), "rgb": list(self.cameras)}},
                "encoder": {"rgb": self._image_encoder()} if self.cameras else {},
            },
        }
        return {_CONFIG: json.dumps(config, indent=4) + "\n"}

    def _image_encoder(self) -> dict[str, Any]:
        """The encoder of the paper's BC-RNN. All cameras share one crop, so there is none if their sizes differ."""
        core = {
            "feature_dimension": 64,
            "backbone_class": "ResNet18Conv",
            "backbone_kwargs": {"pretrained": False, "input_coord_conv": False},
            "pool_class": "SpatialSoftmax",
            "pool_kwargs": {"num_kp": 32},
        }
        encoder: dict[str, Any] = {"core_class": "VisualCore", "core_kwargs": core}
        resolutions: set[Resolution] = set(self.cameras.values())
        if len(resolutions) == 1:
            crop = resolutions.pop().cropped()
            encoder["obs_randomizer_class"] = "CropRandomizer"
            encoder["obs_randomizer_kwargs"] = {"crop_height": crop.height, "crop_width": crop.width, "num_crops": 1}
        return encoder

    def next_command(self, out: AnyPath) -> str:
        files = ["--config", str(out / _CONFIG), "--dataset", str(out / SINGLE_FILE)]
        return shlex.join(["python", "-m", "robomimic.scripts.train", *files])
