"""Another package's source and exporter, which use public names alone."""

import numpy as np

import robo_datasets as rd


class ToySource(rd.Source):
    name = "toy"
    suffixes = (".npz",)
    fps = 20
    robot_type = "toy arm"

    @classmethod
    def recognises(cls, path):
        with path.open("rb") as file:
            return "toy_joints" in np.load(file)

    def read(self, path):
        with path.open("rb") as file:
            take = dict(np.load(file))
        if "goal" not in take:
            raise rd.BadEpisode("has no goal; record it again")
        arrays = {"observation/state": take["toy_joints"], "observation/top": take["top"], "action": take["targets"]}
        return rd.Episode.from_arrays(arrays, task=str(take["goal"]), metadata={"operator": int(take["operator"])})


class CsvExporter(rd.Exporter):
    suffix = ".csv"

    def write(self, episode, file):
        np.savetxt(file, episode["action"], delimiter=",", header=f"{episode.task} at {self.fps} fps")
