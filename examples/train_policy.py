"""Trains a small policy with plain PyTorch, straight from recordings or from a mixture of datasets.

python examples/train_policy.py dummy_data/agilex
python examples/train_policy.py dummy_data/agilex dummy_data/droid --weights 3 1
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import robo_datasets as rd

HORIZON = 8
RESOLUTION = 64
STATE = "observation/state"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Policy(nn.Module):
    """Predicts a chunk of normalised actions from the state and the cameras, which share one encoder."""

    def __init__(self, cameras: list[str], state_width: int, action_width: int) -> None:
        super().__init__()
        self.cameras = cameras
        self.encoder = nn.Sequential(
            nn.Conv2d(3, 16, 4, stride=4),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * (RESOLUTION // 8) ** 2, 32),
        )
        self.head = nn.Sequential(
            nn.Linear(state_width + 32 * len(cameras), 256),
            nn.ReLU(),
            nn.Linear(256, HORIZON * action_width),
            nn.Unflatten(1, (HORIZON, action_width)),
        )

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        features = [batch[STATE]]
        for camera in self.cameras:
            seen = self.encoder(batch[camera].permute(0, 3, 1, 2) / 127.5 - 1)
            if f"{camera}_mask" in batch:  # some samples lack this camera
                seen = seen * batch[f"{camera}_mask"][:, None]
            features.append(seen)
        return self.head(torch.cat(features, dim=1))


def loss_of(predicted: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """The mean absolute error, without the steps past an episode's end and the dimensions that a robot lacks."""
    is_real = ~batch["action_is_pad"][:, :, None].expand_as(predicted)
    if "action_mask" in batch:
        is_real = is_real & batch["action_mask"][:, None, :]
    return (predicted - batch["action"]).abs()[is_real].mean()


def tensors_of(batch: dict[str, Any]) -> dict[str, Tensor]:
    """Texts, such as the task, are left out."""
    return {key: torch.from_numpy(one).to(DEVICE) for key, one in batch.items() if isinstance(one, np.ndarray)}


def samples_of(path: str) -> rd.Samples:
    # The profile gives each robot one `observation/state` and one `action`.
    data = rd.open_dataset(path).map(rd.Profile()).map(rd.Resize(RESOLUTION, RESOLUTION))
    return data.samples(horizon=HORIZON, normalize="quantile")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", nargs="+", help="recordings or datasets; several are mixed")
    parser.add_argument("--weights", nargs="+", type=float, help="each input's share of a mixture's samples")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("demo/policy"), help="the checkpoint's folder")
    args = parser.parse_args()

    parts = [samples_of(path) for path in args.inputs]
    samples = rd.mix(parts, weights=args.weights) if len(parts) > 1 else parts[0]
    print(samples)

    torch.manual_seed(args.seed)
    fields = samples.fields
    cameras = [key for key, one in fields.items() if one.is_camera and one.shape[2] == 3]
    config = {"cameras": cameras, "state_width": fields[STATE].shape[0], "action_width": fields["action"].shape[0]}
    policy = Policy(**config).to(DEVICE)
    optimizer = torch.optim.AdamW(policy.parameters(), lr=1e-3)

    for epoch in range(args.epochs):
        losses = []
        for batch in map(tensors_of, samples.batches(args.batch_size, seed=args.seed + epoch)):
            loss = loss_of(policy(batch), batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")

    # A checkpoint is of no use without the statistics that its data were normalised by.
    for number, part in enumerate(parts):
        part.statistics.save(args.out / f"statistics_{number}.json")
    torch.save({"config": config, "weights": policy.state_dict()}, args.out / "policy.pt")

    # On the robot, `statistics.normalize(STATE, measured)` gives the state. Here a sample stands in for the robot.
    first = samples[0]
    statistics = rd.Statistics.load(args.out / f"statistics_{first.get('dataset', 0)}.json")
    observed = {key: np.array([one]) for key, one in first.items() if not isinstance(one, str)}  # a batch of one
    with torch.no_grad():
        chunk = policy.eval()(tensors_of(observed))[0].cpu().numpy()
    width = len(statistics["action"]["mean"])  # a mixture pads actions to its widest robot's
    with np.printoptions(precision=3, suppress=True, linewidth=160):
        print("predicted:", statistics.to_actions(chunk[:, :width])[0])
        print("recorded: ", statistics.to_actions(first["action"][:, :width])[0])


if __name__ == "__main__":
    main()
