"""An exported model as ONNX, with its preprocessing inside, for a runtime that has no PyTorch."""

import json
import logging
import warnings
from pathlib import Path

import numpy as np
import onnx.compose
import onnx.reference
import torch
from torch import Tensor, nn

from bgfl.data.model_file import ModelError, blamed
from bgfl.learning.autograd import usual_outputs
from bgfl.learning.export import ONNX, write_whole
from bgfl.learning.interface import describe, output_name
from bgfl.learning.onnx_inputs import ENCODED, encoding_graph
from bgfl.learning.scores import logit_shift
from bgfl.learning.trained import TrainedModel
from bgfl.protocol.errors import InputError
from bgfl.protocol.schema import Schema

_OPSET = 20


class _Answering(nn.Module):
    """Gives probabilities, or quantities in the user's units."""

    def __init__(self, network: nn.Module, schema: Schema) -> None:
        super().__init__()
        self.network, self._schema = network, schema
        self.means = nn.Buffer(torch.tensor([target.mean for target in schema.all_targets]))
        self.scales = nn.Buffer(torch.tensor([target.scale for target in schema.all_targets]))
        self.shift = nn.Buffer(torch.from_numpy(logit_shift(schema)))

    def forward(self, x: Tensor) -> Tensor:
        outputs = usual_outputs(self.network, x, self._schema).float()
        if self._schema.kind == "regression":
            return outputs * self.scales + self.means
        return (outputs - self.shift).softmax(1) if self._schema.classes else outputs.sigmoid()


def export_onnx(folder: Path) -> Path:
    """Add the ONNX file to a folder that `export_model` wrote, once it has given PyTorch's answers on other rows."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; unpack it, and name the folder")
    model = TrainedModel(folder)
    schema = model.schema
    if not schema.own.takes_x:
        raise ModelError("only the model's own code knows how rows become its inputs, so it cannot be written as ONNX")
    network = _converted(_Answering(model.learner.module(model.weights).cpu(), schema).eval(), schema)
    # No name within the network may be that of a column.
    graph = onnx.compose.add_prefix_graph(network.graph, "network/")
    last = onnx.helper.make_node("Identity", [graph.output[0].name], [output_name(schema)])
    graph.node.append(last)
    graph.output[0].name = output_name(schema)
    whole = onnx.compose.merge_graphs(encoding_graph(schema), graph, [(ENCODED, graph.input[0].name)])
    if schema.calibrates:
        _add_prediction(whole, schema)
    network.graph.CopyFrom(whole)
    onnx.helper.set_model_props(network, {"bgfl": json.dumps(describe(schema))})
    onnx.checker.check_model(network)
    write_whole(folder, {ONNX: network.SerializeToString()})
    return folder / ONNX


def _add_prediction(graph: onnx.GraphProto, schema: Schema) -> None:
    """Where classes are balanced, the predicted one need not be the likeliest."""
    name, node = output_name(schema, "prediction"), onnx.helper.make_node
    constants = {"bgfl/weights": np.float32(schema.class_weights), "bgfl/classes": np.array(schema.classes, object)}
    graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), key) for key, v in constants.items())
    graph.node.append(node("Mul", [output_name(schema), "bgfl/weights"], ["bgfl/balanced"]))
    graph.node.append(node("ArgMax", ["bgfl/balanced"], ["bgfl/index"], axis=1, keepdims=0))
    graph.node.append(node("Gather", ["bgfl/classes", "bgfl/index"], [name]))
    graph.output.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.STRING, ["rows"]))


def _converted(module: nn.Module, schema: Schema) -> onnx.ModelProto:
    # Values from 0 to 2 also pass for token numbers.
    x = 2 * torch.rand(5, *schema.input_shape, generator=torch.Generator().manual_seed(0))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with blamed("converting the model to ONNX"), warnings.catch_warnings(action="ignore"):
        expected = module(x[2:].clone()).detach().numpy()
        program = torch.onnx.export(
            module, (x[:2].clone(),), dynamic_shapes=({0: "rows"},), opset_version=_OPSET, verbose=False
        )
        assert program is not None
        converted: onnx.ModelProto = program.model_proto
        # onnxruntime would be the better judge, but by default it reports to its maker.
        (answers,) = onnx.reference.ReferenceEvaluator(converted).run(
            None, {converted.graph.input[0].name: x[2:].numpy()}
        )
    if np.shape(answers) != expected.shape or not np.allclose(answers, expected, 1e-3, 1e-3 * schema.target_scale):
        raise ModelError(
            "as ONNX the model gives other answers; its forward pass may branch on the values or their count"
        )
    for node in converted.graph.node:
        del node.metadata_props[:]  # they hold paths of this machine
    return converted
