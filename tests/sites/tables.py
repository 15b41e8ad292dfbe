import csv

from tests.harness import blobs


def write_table(path, rows=600):
    """Its column `kind` follows from the others."""
    with path.open("w", newline="") as file:
        lines = ((*features[:3], f"k{kind}") for features, kind in zip(*blobs(rows), strict=True))
        csv.writer(file).writerows([("a", "b", "c", "kind"), *lines])
    return path
