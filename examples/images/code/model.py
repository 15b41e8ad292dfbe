"""A small CNN with a training loop of its own, on a folder of images for each class."""

import math

import torch
from pictures import Pictures, shifted
from torch import nn
from torch.utils.data import DataLoader


def build_model(input_shape, outputs):
    channels, height, width = input_shape
    return nn.Sequential(
        *(nn.Conv2d(channels, 16, 3, padding=1), nn.GroupNorm(4, 16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.GroupNorm(4, 32), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * (height // 4) * (width // 4), outputs)),
    )


def load_data(path):
    return Pictures(path)


def train(model, rows, step):
    rate = step.parameters["rate"] * (1 + math.cos(math.pi * (step.round - 1) / step.rounds)) / 2
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0.01)
    for _ in range(step.parameters["epochs"]):
        for images, labels in DataLoader(rows, batch_size=32, shuffle=True):
            with torch.autocast(step.device.type, torch.bfloat16, enabled=step.device.type == "cuda"):
                loss = nn.functional.cross_entropy(model(shifted(images).to(step.device)), labels.to(step.device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


def evaluate(model, rows):
    device, loss, hits = next(model.parameters()).device, 0.0, 0
    for images, labels in DataLoader(rows, batch_size=256):
        logits = model(images.to(device)).cpu()
        loss += nn.functional.cross_entropy(logits, labels, reduction="sum").item()
        hits += (logits.argmax(1) == labels).sum().item()
    return {"loss": loss / len(rows), "accuracy": hits / len(rows)}
