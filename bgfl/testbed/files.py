"""Files that must survive a crash."""

import os
from pathlib import Path


def write_private(path: Path, content: bytes) -> None:
    """Replace `path` all at once with a file that only its owner can read."""
    draft = path.with_name(f"{path.name}.draft")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
