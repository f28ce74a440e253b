"""Loads a built dataset with stock TFDS, and prints its first step.

python examples/load.py NAME DATA_DIR
"""

import sys

import tensorflow_datasets as tfds

dataset, info = tfds.load(sys.argv[1], split="train", data_dir=sys.argv[2], with_info=True)
print(f"{info.name}: {info.splits['train'].num_examples} episodes at {info.metadata['fps']} fps")
for episode in dataset.take(1):
    step = next(iter(episode["steps"]))
    print("  from:", episode["episode_metadata"]["file_path"].numpy().decode())
    print("  task:", step["language_instruction"].numpy().decode())
    for name, value in (step["observation"] | {"action": step["action"]}).items():
        print(f"  {name}: {value.dtype.name} {value.shape}")
