"""Runs our jobs beside their baselines, and prints the tables of docs/performance.md. Keep the machine idle."""

import argparse
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from benchmarks import around, folders, general, loading, safety, scale, speed, workload


def print_table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def print_notes(notes: Iterable[str]) -> None:
    print("", *(f"- {note}" for note in notes), sep="\n", flush=True)


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    for kind in workload.WRITERS:
        parser.add_argument(f"--{kind}", type=path, help="an input to use instead of the synthetic one")
    parser.add_argument(
        "--reference", type=path, default=os.environ.get("REFERENCE") or None, help="the scripts' folder"
    )
    parser.add_argument("--lerobot", type=path, default=os.environ.get("LEROBOT_3_PYTHON") or None, help="its Python")
    parser.add_argument("--forge", type=path, default=os.environ.get("FORGE") or None, help="its command")
    parser.add_argument("--commit", help="also run the jobs of the table `safety` at this commit of the package")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=("speed", "around", "safety", "general", "folders", "loading", "scale"))
    parser.add_argument(
        "--jobs", nargs="+", choices=speed.JOBS + around.JOBS, help="only these rows of the first two tables"
    )
    parser.add_argument("--work", type=path, default="bench", help="scratch folder, which needs 20 GB")
    arguments = parser.parse_args()
    os.environ.update(NO_GCE_CHECK="true", HF_HUB_OFFLINE="1", SVT_LOG="1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every run would compile what it imports
    arguments.work.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=arguments.work) as scratch:
        work = Path(scratch)
        inputs = {kind: getattr(arguments, kind) or work / kind for kind in workload.WRITERS}
        for kind, write in workload.WRITERS.items():
            if not getattr(arguments, kind):
                write(inputs[kind])
        inputs["droid"] = min(inputs["droid"].rglob("dataset_info.json")).parent
        repeats = arguments.repeats
        for name, table, comparison in (
            ("speed", speed, speed.Comparison(inputs, work, repeats, arguments.reference, arguments.lerobot)),
            ("around", around, around.Comparison(inputs, work, repeats, arguments.forge)),
        ):
            jobs = [job for job in arguments.jobs or table.JOBS if job in table.JOBS]
            if jobs and arguments.only in (None, name):
                print_table(table.HEADER, comparison.rows(jobs))
                print_notes(comparison.notes)
        if arguments.jobs:
            return
        if arguments.only in (None, "safety"):
            print_table(safety.header(arguments.commit), safety.rows(inputs, work, repeats, arguments.commit))
        if arguments.only in (None, "general"):
            print_table(general.HEADER, general.rows(inputs, work, repeats, arguments.forge))
        if arguments.only in (None, "folders"):
            print_table(folders.HEADER, folders.rows(inputs, work, repeats))
        if arguments.only in (None, "loading"):
            loaders = loading.Comparison(inputs, work, repeats, arguments.lerobot)
            print_table(loading.HEADER, loaders.rows())
            print_notes(loaders.notes)
            print_table(loading.EPOCH_HEADER, loaders.epoch_rows())
            print_table(loading.INDEX_HEADER, loaders.index_rows())
        if arguments.only in (None, "scale"):
            print_table(scale.HEADER, scale.rows(inputs, work, repeats))


if __name__ == "__main__":
    main()
