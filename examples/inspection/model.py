"""ResNet-18 (He et al., 2016) with all but its last block frozen, on a folder of images for each class.

The layers have the names that torchvision and timm give them, so that their weights fit.
"""

from collections import OrderedDict

import numpy as np
from PIL import Image
from torch import nn

SIDE = 64


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x):
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (self.downsample(x) + change).relu()


def build_model(input_shape, outputs):
    layers = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False), bn1=nn.BatchNorm2d(64), relu=nn.ReLU(), pool=nn.MaxPool2d(3, 2, 1)
    )
    for number, (before, width) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        layers[f"layer{number}"] = nn.Sequential(Block(before, width, width // before), Block(width, width, 1))
    layers.update(average=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, outputs))
    model = nn.Sequential(layers).requires_grad_(False)
    model.layer4[1].requires_grad_(True)
    model.fc.requires_grad_(True)
    return model


def load_data(path):
    """An image's class is the name of its folder. Images come in the order of their paths."""
    files = sorted(file for file in path.rglob("*") if file.suffix.lower() in (".png", ".jpg", ".jpeg"))
    images = [np.asarray(Image.open(file).convert("RGB").resize((SIDE, SIDE))) for file in files]
    return np.stack(images).transpose(0, 3, 1, 2), [file.parent.name for file in files]
