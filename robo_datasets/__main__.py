"""Starts the command. The overview is given here, so that it need not wait for the argument parser to load."""

import gc
import sys

OVERVIEW = """\
Usage: robo-datasets COMMAND

Check, edit and convert robot recordings, to TFDS datasets, TFRecord, LeRobot, HDF5 and captioned video.

Commands:
  build            Build recordings, or any other input, into a dataset that tfds.load opens.
  export hdf5      Write HDF5 files, as ACT, RDT, robomimic and Diffusion Policy read them.
  export lerobot   Write a LeRobot dataset, and upload it if asked.
  export tfrecord  Write one TFRecord file an episode and one record a step, as RDT reads them.
  export video     Write one MP4 for each camera of each episode, and an index.json of captions.
  inspect          Show what an input holds, what converting it would do, and what looks wrong.
  review           Write a page that plays every episode, suspects first, to mark those to drop.
  run              Make all the outputs of a pipeline file, or bring them up to date.
  verify           Check a built dataset or an export, from its own files and against its source.

`robo-datasets COMMAND --help` lists a command's flags, and `--version` prints the version."""


def main() -> int:
    if sys.argv[1:] in (["--help"], ["-h"]):
        print(OVERVIEW)
        return 0
    if not sys.argv[1:]:
        print(OVERVIEW, file=sys.stderr)
        return 2
    gc.disable()  # what is imported stays to the end, so no collection need ever look at it
    try:
        from robo_datasets import cli

        if {"--help", "-h", "--version"}.isdisjoint(sys.argv):
            from robo_datasets import api  # noqa: F401 - every command needs it, and it is most of what is imported
    except KeyboardInterrupt:  # nothing has been done yet
        return 130
    gc.freeze()
    gc.enable()
    return cli.main()


if __name__ == "__main__":
    raise SystemExit(main())
