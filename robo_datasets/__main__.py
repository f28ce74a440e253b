"""Starts the command. The overview is given here, so that it need not wait for the argument parser to load."""

import gc
import sys

OVERVIEW = """\
Example:
  robo-datasets inspect recordings/
  robo-datasets export lerobot recordings/ out/

Usage: robo-datasets COMMAND

Check, edit and convert robot recordings to TFDS, LeRobot, HDF5, TFRecord or MP4 files.

Commands:
  build            Build a TFDS dataset, which tfds.load opens, from any input.
  export hdf5      Write HDF5 files, as ACT, RDT, robomimic and Diffusion Policy read them.
  export lerobot   Write a LeRobot dataset, and upload it to the Hub if asked.
  export tfrecord  Write a TFRecord file for each episode, with a record for each step.
  export video     Write an MP4 file for each camera of each episode, and an index of tasks.
  inspect          Show what an input holds, what converting it would do, and what looks wrong.
  review           Write a web page on which to watch, drop, cut and relabel episodes.
  run              Make all the outputs of a pipeline file, or bring them up to date.
  verify           Check that a build or an export is complete, and that it matches its input.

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
