"""An exported model as ONNX, for a runtime that has no PyTorch."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnx.reference
import torch
from torch import Tensor, nn

from bgfl.data.model_file import ModelError, blamed
from bgfl.learning.export import ONNX, load_export, write_whole
from bgfl.learning.interface import INPUT, output_name
from bgfl.learning.learner import Learner
from bgfl.protocol.schema import Schema

_OPSET = 20


class _Answering(nn.Module):
    """Gives probabilities, or the quantity in the user's units."""

    def __init__(self, network: nn.Module, schema: Schema) -> None:
        super().__init__()
        self.network, self._schema = network, schema

    def forward(self, x: Tensor) -> Tensor:
        outputs: Tensor = self.network(x).reshape(-1, self._schema.outputs).float()
        if self._schema.classes:
            return outputs.softmax(1)
        return outputs * self._schema.target_scale + self._schema.target_mean


def export_onnx(folder: Path) -> Path:
    """Add the ONNX file to a folder that `export_model` wrote, once it has given PyTorch's answers on other rows."""
    model = load_export(folder)
    schema = model.blueprint.data_schema
    module = _Answering(Learner(model.blueprint, code=model.code).module(model.tensors).cpu(), schema).eval()
    # Values from 0 to 2 also pass for token numbers.
    x = 2 * torch.rand(5, *schema.input_shape, generator=torch.Generator().manual_seed(0))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with blamed("converting the model to ONNX"), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            (x[:2].clone(),),
            input_names=[INPUT],
            output_names=[output_name(schema)],
            dynamic_shapes=({0: "rows"},),
            opset_version=_OPSET,
            verbose=False,
        )
        assert program is not None
        converted = program.model_proto
        onnx.checker.check_model(converted, full_check=True)
        # onnxruntime would be the better judge, but by default it reports to its maker.
        (answers,) = onnx.reference.ReferenceEvaluator(converted).run(None, {INPUT: x[2:].numpy()})
        expected = module(x[2:]).detach().numpy()
    if np.shape(answers) != expected.shape or not np.allclose(answers, expected, 1e-3, 1e-3 * schema.target_scale):
        raise ModelError(
            "as ONNX the model gives other answers; its forward pass may branch on the values or their count"
        )
    write_whole(folder, {ONNX: converted.SerializeToString()})
    return folder / ONNX
