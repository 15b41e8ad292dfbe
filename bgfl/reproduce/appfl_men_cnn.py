"""The model file of the `cnn` experiment. Nodes hold few images, so each is slightly distorted whenever it is used."""

import torch
from torch import Tensor, nn

_MOST_DISTORTION = 0.12


class Distort(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        if not self.training:
            return images
        maps = torch.eye(2, 3) + torch.empty(len(images), 2, 3).uniform_(-_MOST_DISTORTION, _MOST_DISTORTION)
        grid = nn.functional.affine_grid(maps.to(images.device), list(images.shape), align_corners=False)
        return nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def build_model() -> nn.Module:
    return nn.Sequential(
        *(nn.Unflatten(1, (1, 28, 28)), Distort()),
        *(nn.Conv2d(1, 32, 7, stride=3), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 8 * 8, 10)),
    )
