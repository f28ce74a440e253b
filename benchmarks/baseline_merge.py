"""OUT INPUT...: runs `lerobot-edit-dataset`'s merge in lerobot's Python, and prints its CPU and wall seconds."""

import os
import sys
import tempfile
import time

if __name__ == "__main__":
    out, *inputs = sys.argv[1:]
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(HF_HOME=cache, HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
        from lerobot.scripts.lerobot_edit_dataset import main

        names = [f"bench/input_{number}" for number in range(len(inputs))]
        sys.argv[1:] = ["--new_repo_id", "bench/merged", "--new_root", out, "--operation.type", "merge"]
        sys.argv += ["--operation.repo_ids", repr(names), "--operation.roots", repr(inputs)]
        cpu, wall = time.process_time(), time.monotonic()
        main()
        print(time.process_time() - cpu, time.monotonic() - wall)
