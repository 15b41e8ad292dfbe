"""Saves the handwritten digits that ship with scikit-learn as a table, beside this file."""

from pathlib import Path

from sklearn.datasets import load_digits

if __name__ == "__main__":
    table = load_digits(as_frame=True).frame.rename(columns={"target": "digit"})
    table.astype(int).to_csv(Path(__file__).with_name("digits.csv"), index=False)
