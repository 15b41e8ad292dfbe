"""A finished model as a folder that can be used without the chain."""

import json
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from bgfl.data.sizes import check_size
from bgfl.learning.card import Contributor, Provenance, model_card
from bgfl.learning.findings import Baselines
from bgfl.learning.interface import describe
from bgfl.protocol.base import Record
from bgfl.protocol.errors import InputError, ProtocolError
from bgfl.protocol.schema import Blueprint
from bgfl.protocol.tensors import Tensors, dump_tensors, load_tensors

__all__ = ["Contributor", "Exported", "Provenance", "export_model", "load_export"]

WEIGHTS, DESCRIPTION, CARD = "model.safetensors", "model.json", "MODEL_CARD.md"
PREPROCESSING, ONNX = "preprocessing.json", "model.onnx"
CODE = "exported_model.py"
"""Not model.py, which an export into the working folder would write over."""


class Description(Record):
    format: Literal[1] = 1
    weights_sha256: str
    code_sha256: str | None
    blueprint: Blueprint
    provenance: Provenance


@dataclass(frozen=True)
class Exported:
    """`tensors` holds the moving and the frozen ones."""

    blueprint: Blueprint
    provenance: Provenance
    tensors: Tensors
    code: bytes | None


def export_model(
    folder: Path,
    blueprint: Blueprint,
    weights: Tensors,
    frozen: Tensors | None,
    provenance: Provenance,
    code: bytes | None = None,
) -> None:
    """Write the weights, the preprocessing and the model card, in place of an earlier export's."""
    stored = dump_tensors(weights | (frozen or {}))
    description = Description(
        weights_sha256=sha256(stored).hexdigest(),
        code_sha256=None if code is None else sha256(code).hexdigest(),
        blueprint=blueprint,
        provenance=provenance,
    )
    files = {WEIGHTS: stored}
    files[PREPROCESSING] = json.dumps(describe(blueprint.data_schema), indent=2, ensure_ascii=False).encode()
    files |= {} if code is None else {CODE: code}
    is_replaced = (folder / DESCRIPTION).is_file()
    write_whole(folder, files | _described(description))
    if is_replaced:
        (folder / ONNX).unlink(missing_ok=True)  # it holds the earlier weights


def add_baselines(folder: Path, baselines: Baselines) -> None:
    """They are trained after the model has been saved."""
    description = Description.from_bytes(_read(folder, DESCRIPTION))
    provenance = description.provenance.model_copy(update={"baselines": baselines})
    write_whole(folder, _described(description.model_copy(update={"provenance": provenance})))


def is_export(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


def load_export(folder: Path) -> Exported:
    """From a folder, or a zip of one. It runs none of its code."""
    try:
        description = Description.from_bytes(_read(folder, DESCRIPTION))
        tensors = load_tensors(_read_checked(folder, WEIGHTS, description.weights_sha256))
        code = _read_checked(folder, CODE, description.code_sha256) if description.code_sha256 else None
    except (BadZipFile, ZlibError, NotImplementedError, RuntimeError) as error:
        raise InputError(f"{folder} is neither a model's folder nor a zip of one: {error}") from None
    except OSError as error:
        raise InputError(f"{folder} holds no exported model: {error.filename}: {error.strerror}") from None
    except ProtocolError as error:
        raise InputError(f"{folder} holds no model that this version can read: {error}") from None
    return Exported(description.blueprint, description.provenance, tensors, code)


def write_whole(folder: Path, files: dict[str, bytes]) -> None:
    """Replace no file until all are written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".export-") as staging:
            for name, content in files.items():
                Path(staging, name).write_bytes(content)
            for name in files:
                Path(staging, name).replace(folder / name)
    except OSError as error:
        raise InputError(f"cannot write the model to {folder}: {error.strerror}") from None


def _described(description: Description) -> dict[str, bytes]:
    return {
        CARD: model_card(description.blueprint, description.provenance).encode(),
        DESCRIPTION: description.model_dump_json(indent=2).encode(),
    }


def _read(folder: Path, name: str) -> bytes:
    if not folder.is_file():
        return (folder / name).read_bytes()
    with ZipFile(folder) as archive:
        members = [member for member in archive.infolist() if member.filename.rpartition("/")[2] == name]
        if len(members) != 1:
            raise InputError(f"{folder} must hold one {name}, but has {len(members)}")
        check_size(folder, members[0].file_size)
        with archive.open(members[0]) as file:
            return file.read(members[0].file_size)


def _read_checked(folder: Path, name: str, digest: str) -> bytes:
    content = _read(folder, name)
    if sha256(content).hexdigest() != digest:
        raise InputError(f"{folder / name} is not the file that {DESCRIPTION} describes; export the model again")
    return content
