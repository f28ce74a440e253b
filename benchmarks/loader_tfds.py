"""{epochs,epoch} FOLDER STEPS: times a tf.data pipeline that makes shuffled samples of RLDS.

It reads each episode as whole columns and shuffles the steps while their pictures are still JPEGs.
"""

import sys
from functools import partial

from benchmarks.sampling import BATCH, HORIZON, over_epoch, report

BUFFER = 10_000  # steps


def main(job: str, folder: str, length: str) -> None:
    import tensorflow as tf
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    builder = tfds.builder_from_directory(folder)
    observed = builder.info.features["steps"]["observation"]
    cameras = {key: feature for key, feature in observed.items() if isinstance(feature, tfds.features.Image)}

    def steps_of(number: tf.Tensor, episode: dict) -> dict:
        steps = episode["steps"]
        step = tf.range(tf.shape(steps["action"])[0])
        ahead = step[:, None] + tf.range(HORIZON)
        return {
            "observation": steps["observation"],
            "task": steps["language_instruction"],
            "action": tf.gather(steps["action"], tf.minimum(ahead, step[-1])),
            "action_is_pad": ahead > step[-1],
            "episode": tf.fill(tf.shape(step), number),
            "step": step,
        }

    def decoded(sample: dict) -> dict:
        pictures = {key: feature.decode_example(sample["observation"][key]) for key, feature in cameras.items()}
        return sample | {"observation": sample["observation"] | pictures}

    episodes = builder.as_dataset(
        "train",
        shuffle_files=True,
        decoders={"steps": tfds.decode.SkipDecoding()},
        read_config=tfds.ReadConfig(shuffle_seed=0, try_autocache=False),  # as for a dataset of a real size
    )
    samples = episodes.enumerate().map(steps_of).unbatch().shuffle(BUFFER, seed=0)
    batches = samples.map(decoded, tf.data.AUTOTUNE).batch(BATCH).prefetch(tf.data.AUTOTUNE)
    places = partial(map, lambda batch: (batch["episode"].numpy(), batch["step"].numpy()), batches)
    names = ("tfds_first", "tfds_second") if job == "epochs" else ("tfds_first",)
    report(**{name: over_epoch(places, int(length)) for name in names})


if __name__ == "__main__":
    main(*sys.argv[1:])
