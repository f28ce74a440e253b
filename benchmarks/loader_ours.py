"""{index,random,epochs,epoch} INPUT: times our loader. All but `index` expect the index to be there."""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.sampling import BATCH, HORIZON, Stopwatch, at_random, over_epoch, report
from robo_datasets import open_dataset
from robo_datasets.loader.samples import Samples


def _places(samples: Samples, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for batch in samples.batches(BATCH, seed=seed):
        yield batch["episode"], batch["step"]


def main(job: str, source: str) -> None:
    stopwatch = Stopwatch()
    data = open_dataset(source)
    samples = data.samples(horizon=HORIZON)
    opening = stopwatch.milliseconds()
    if job == "index":
        report(index=opening | {"episodes": len(data), "samples": len(samples)})
    elif job == "random":
        report(opening=opening, random=at_random(samples.__getitem__, len(samples)))
    else:
        names = ("first", "second") if job == "epochs" else ("first",)
        report(**{name: over_epoch(partial(_places, samples, seed), len(samples)) for seed, name in enumerate(names)})


if __name__ == "__main__":
    main(*sys.argv[1:])
