"""A model as one zip file."""

import logging
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from bgfl.api.uploads import USING_PYTORCH
from bgfl.client.client import Client
from bgfl.protocol.errors import BgflError

log = logging.getLogger(__name__)


def zipped_model(client: Client, task: int, version: int, name: str) -> BinaryIO:
    """The file has no name any more, so nothing is left behind if the client goes away."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, name)
        client.export(task, folder, version)
        _add_onnx(folder)
        return Path(shutil.make_archive(str(folder), "zip", scratch, name)).open("rb")


def _add_onnx(folder: Path) -> None:
    """Converting runs the folder's code, which is for whoever downloads it to approve."""
    from bgfl.learning.export import load_export
    from bgfl.learning.onnx_export import export_onnx

    if load_export(folder).code is not None:
        return
    try:
        with USING_PYTORCH:
            export_onnx(folder)
    except BgflError as error:
        log.warning("%s is sent without its ONNX file: %s", folder.name, error)
