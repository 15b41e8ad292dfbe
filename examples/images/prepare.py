"""Saves the handwritten digits that ship with scikit-learn as images, beside this file."""

from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

if __name__ == "__main__":
    digits = load_digits()
    for number, (image, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        (folder := Path(__file__).parent / "digits" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray((image * 255 / 16).astype(np.uint8)).save(folder / f"{number:04}.png")
