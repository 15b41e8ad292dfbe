"""A folder of Python files as one text, so that a task's code has one digest and can be read from top to bottom."""

import re
from pathlib import Path

from bgfl.protocol.errors import InputError
from bgfl.protocol.limits import MIB

ENTRY = "model.py"
MAX_CODE_BYTES = MIB
_HEADING = "# ==== BGFL file: {} ====\n"
_HEADINGS = re.compile("^" + _HEADING.format(r"([\w/]+\.py)"), re.MULTILINE)


def read_code(path: Path) -> bytes:
    """A Python file, or those of a folder that model.py could import."""
    try:
        files = _modules_in(path) if path.is_dir() else [path]
        if sum(file.stat().st_size for file in files) > MAX_CODE_BYTES:
            raise InputError(f"model.file: {path} has over 1 MiB of code; weights belong in model.start_from")
        texts = {file: file.read_bytes().decode() for file in files}
    except OSError as error:
        raise InputError(f"model.file: cannot read {error.filename or path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"model.file: {path} is not Python source in UTF-8") from None
    if not path.is_dir():
        return texts[path].encode()
    if joined := [file for file, text in texts.items() if _HEADINGS.search(text)]:
        raise InputError(f"model.file: {joined[0]} holds a folder of code already; name it alone, or move it away")
    parts = (_HEADING.format(file.relative_to(path).as_posix()) + f"{text}\n" for file, text in texts.items())
    return "".join(parts).encode()


def code_files(code: bytes) -> dict[str, str]:
    """Each file's text, by its path in the folder. A single file is the entry."""
    if not _HEADINGS.match(text := code.decode()):
        return {ENTRY: text.removeprefix("\ufeff")}
    parts = _HEADINGS.split(text)[1:]
    return {name: part.removeprefix("\ufeff") for name, part in zip(parts[::2], parts[1::2], strict=True)}


def _modules_in(folder: Path) -> list[Path]:
    """Hidden folders and virtual environments are passed over."""
    if not (folder / ENTRY).is_file():
        raise InputError(f"model.file: the folder {folder} needs a {ENTRY}, which may import the other files")
    found = []
    for parent, folders, names in folder.walk():
        folders[:] = [name for name in folders if name.isidentifier() and not (parent / name / "pyvenv.cfg").exists()]
        found += [parent / name for name in names if name.endswith(".py") and name[:-3].isidentifier()]
    return sorted(found, key=lambda file: (file != folder / ENTRY, file))
