"""Runs in lerobot's environment: trains a small ACT policy from scratch on the CPU, and prints its losses.

python lerobot_trainer.py DATASET
"""

import json
import sys

import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.factory import make_policy, make_pre_post_processors

torch.manual_seed(0)
meta = LeRobotDatasetMetadata("local/test", root=sys.argv[1])
sizes = {"dim_model": 32, "dim_feedforward": 64, "n_heads": 2, "n_encoder_layers": 1, "n_vae_encoder_layers": 1}
config = ACTConfig(chunk_size=4, n_action_steps=4, pretrained_backbone_weights=None, device="cpu", **sizes)
policy = make_policy(config, ds_meta=meta).train()
preprocess, _ = make_pre_post_processors(config, dataset_stats=meta.stats)
windows = {"action": [step / meta.fps for step in config.action_delta_indices]}
dataset = LeRobotDataset("local/test", root=sys.argv[1], delta_timestamps=windows, video_backend="pyav")
optimiser, losses = torch.optim.Adam(policy.parameters(), 1e-3), []
for _ in range(2):
    for batch in torch.utils.data.DataLoader(dataset, batch_size=6, shuffle=True):
        loss, _ = policy.forward(preprocess(batch))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
print(json.dumps({"losses": losses, "inputs": {key: value.shape for key, value in config.input_features.items()}}))
