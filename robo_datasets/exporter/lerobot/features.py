"""The features of a LeRobot dataset, by their dotted names, and an episode under those."""

from dataclasses import dataclass, replace

from robo_datasets.core.captions import TASK
from robo_datasets.core.episode import Episode
from robo_datasets.core.fields import Field
from robo_datasets.core.info import Info
from robo_datasets.core.labels import Label


@dataclass(frozen=True)
class Features:
    """The fields that have a label."""

    cameras: dict[str, Field]
    columns: dict[str, Field]
    labels: dict[str, Label]
    paths: dict[str, str]

    @classmethod
    def of(cls, info: Info) -> "Features":
        known = info.fields or {}
        fields = {label.name: known[path] for path, label in info.labels.items() if path in known}
        return cls(
            cameras={name: one for name, one in fields.items() if one.is_camera},
            columns={name: one for name, one in fields.items() if not one.is_camera},
            labels={label.name: label for label in info.labels.values()},
            paths={label.name: path for path, label in info.labels.items()},
        )

    @property
    def task_columns(self) -> list[str]:
        """The columns other than `task_index` that hold indices into the task table."""
        return [key for key, one in self.columns.items() if self.labels[key].indexes_tasks and "int" in one.dtype]

    def renamed(self, episode: Episode) -> Episode:
        """The episode with LeRobot's names as its keys, and with each step's task under `task`."""
        columns = {name: episode.columns[self.paths[name]] for name in self.columns}
        cameras = {name: episode.cameras[self.paths[name]] for name in self.cameras}
        return replace(episode, columns=columns | {"task": episode.columns[TASK]}, cameras=cameras)
