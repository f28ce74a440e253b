"""Diffusion Policy, as its authors published it."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from robo_datasets.exporter.hdf5.trainers.common import Resolution
from robo_datasets.exporter.hdf5.trainers.robomimic import DemoTrainer
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.io.templates import render
from robo_datasets.jobs.target import Outcome

_SCRIPT = "trainer/config.py"
_USUAL_RESOLUTION = Resolution(240, 320)  # of its config for a real robot


class DiffusionPolicy(DemoTrainer):
    title = "Diffusion Policy"

    def files(self, outcome: Outcome, metadata: Path) -> Mapping[str, str]:
        observations = {name: {"shape": [width], "type": "low_dim"} for name, width in self.vectors.items()}
        observations |= {name: {"shape": [3, *size], "type": "rgb"} for name, size in self.cameras.items()}
        shape_meta = {"obs": observations, "action": {"shape": [self.action.width]}}
        seen = self._seen_resolution()
        return {
            _SCRIPT: render(
                __package__, "diffusion_policy", shape_meta=shape_meta, resize=list(seen), crop=list(seen.cropped())
            )
        }

    def _seen_resolution(self) -> Resolution:
        """Its encoder scales all cameras alike: here to the first, and to no more than its usual height."""
        first = next(iter(self.cameras.values()), _USUAL_RESOLUTION)
        height = min(first.height, _USUAL_RESOLUTION.height)
        return Resolution(height, round(first.width * height / first.height))

    def next_command(self, out: AnyPath) -> str:
        return shlex.join(["python", str(out / _SCRIPT)])
