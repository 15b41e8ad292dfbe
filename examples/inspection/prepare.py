"""Fetches ResNet-18's ImageNet weights and draws made-up photographs of brushed metal, both beside this file."""

import shutil
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw

SIDE, IMAGES_PER_CLASS = 64, 80


def surface(kind, random):
    light = random.uniform(100, 170) + np.linspace(0, random.uniform(-30, 30), SIDE)
    grain = random.normal(0, 5, (SIDE, 1)) + random.normal(0, 4, (SIDE, SIDE))
    image = Image.fromarray((light + grain).clip(0, 255).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    if kind == "scratched":
        draw.line([(random.uniform(0, SIDE), y) for y in (random.uniform(0, 20), random.uniform(44, SIDE))], fill=235)
    for x, y in random.uniform(6, SIDE - 6, (3 if kind == "pitted" else 0, 2)):
        draw.circle((x, y), random.uniform(1.5, 3.5), fill=45)
    return image


if __name__ == "__main__":
    here, random = Path(__file__).parent, np.random.default_rng(0)
    shutil.copyfile(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"), here / "resnet18.safetensors")
    for kind in ("good", "pitted", "scratched"):
        (folder := here / "images" / kind).mkdir(parents=True, exist_ok=True)
        for number in range(IMAGES_PER_CLASS):
            surface(kind, random).save(folder / f"{number:03}.png")
