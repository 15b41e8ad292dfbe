"""Reading and augmenting the images."""

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

SIDE = 16


class Pictures(Dataset):
    """Opens an image only when it is asked for. Its class is the name of its folder."""

    classes = tuple("0123456789")  # fixed here, since a site may lack some

    def __init__(self, folder):
        self.files = sorted(folder.rglob("*.png"))

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        file = self.files[index]
        with Image.open(file) as image:
            pixels = np.array(image.convert("L").resize((SIDE, SIDE)), np.float32) / 255
        name = file.parent.name
        return torch.from_numpy(pixels)[None], self.classes.index(name) if name in self.classes else -1


def shifted(images):
    """Moves a batch by up to a pixel each way."""
    down, right = torch.randint(3, (2,)).tolist()
    return torch.nn.functional.pad(images, (1, 1, 1, 1))[..., down : down + SIDE, right : right + SIDE]
