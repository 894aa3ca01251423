"""Looking inside a model's graph, and writing it out again."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import ModelProto, NodeProto, TensorProto, helper
from onnxruntime import GraphOptimizationLevel
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from mien.errors import FileError
from mien.model_files.card import CARD_KEY, Card
from mien.model_files.mobile import MOBILE_SUFFIX, is_mobile
from mien.model_files.session import Model

Feed = dict[str, np.ndarray]


def parse_graph(model: Model) -> ModelProto:
    if is_mobile(model.content):
        raise FileError(model.origin, "is in the mobile format, which cannot be taken apart; use its source")
    return onnx.load_from_string(model.content)


@contextmanager
def scratch_file(name: str) -> Iterator[Path]:
    """ONNX Runtime's tools write only to paths."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, name)


def optimise(content: bytes, level: GraphOptimizationLevel, suffix: str, without: Sequence[str] = ()) -> bytes:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    with scratch_file(f"model{suffix}") as path:
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], disabled_optimizers=without)
        return path.read_bytes()


def fuse_graph(graph: ModelProto) -> ModelProto:
    """With normalisation merged into the convolutions. Constants are not worked out: some become large tables."""
    level = GraphOptimizationLevel.ORT_ENABLE_BASIC
    content = optimise(graph.SerializeToString(), level, ".onnx", ["ConstantFolding"])
    add_pre_process_metadata(graph := onnx.load_from_string(content))
    for number, node in enumerate(graph.graph.node):  # nodes are chosen by name, and need not have had one
        node.name = f"n{number}"
    return graph


def index_weights(graph: ModelProto) -> dict[str, TensorProto]:
    return {tensor.name: tensor for tensor in graph.graph.initializer}


def list_convolutions(graph: ModelProto) -> list[NodeProto]:
    weights = index_weights(graph)
    return [node for node in graph.graph.node if node.op_type == "Conv" and node.input[1] in weights]


def probe(graph: ModelProto, names: Iterable[str], operator: str = "Identity") -> Model:
    """A model whose outputs are `operator` of the tensors `names`."""
    graph = deepcopy(graph)
    del graph.graph.output[:]
    for number, name in enumerate(names):
        graph.graph.node.append(helper.make_node(operator, [name], [f"mien.probe.{number}"]))
        graph.graph.output.append(onnx.ValueInfoProto(name=f"mien.probe.{number}"))
    return Model("the model", graph.SerializeToString(), "cpu")


def count_macs(graph: ModelProto, feed: Feed) -> int:
    """Those of the convolutions and matrix products, as is usual, but for any that are done once on loading."""
    varying, nodes = set(feed), []
    for node in graph.graph.node:
        if varying.intersection(node.input):
            varying.update(node.output)
            if node.op_type in ("Conv", "ConvTranspose", "MatMul", "Gemm"):
                nodes.append(node)
    names = [name for node in nodes for name in (*node.input[:2], node.output[0])]
    shapes = dict(zip(names, probe(graph, names, "Shape")(**feed), strict=True)) if nodes else {}
    total = 0
    for node in nodes:
        given, weight, result = (shapes[name].tolist() for name in (*node.input[:2], node.output[0]))
        total += {
            "Conv": math.prod(result + weight[1:]),
            "ConvTranspose": math.prod(given + weight[1:]),
            "MatMul": math.prod(result + given[-1:]),
            "Gemm": math.prod(given + result[-1:]),
        }[node.op_type]
    return total


def serialise(graph: ModelProto, card: Card) -> bytes:
    graph = deepcopy(graph)
    del graph.graph.value_info[:]
    # The tools list every operator set that they know, and an older runtime would refuse those that it does not.
    standard = next(each.version for each in graph.opset_import if each.domain in ("", "ai.onnx"))
    del graph.opset_import[:]
    graph.opset_import.append(helper.make_opsetid("", standard))
    helper.set_model_props(graph, {CARD_KEY: card.to_json()})
    return graph.SerializeToString()


def convert_to_mobile(content: bytes) -> bytes:
    """With operators already fused, since a phone's runtime has no optimiser, but in no one processor's layout."""
    return optimise(content, GraphOptimizationLevel.ORT_ENABLE_EXTENDED, MOBILE_SUFFIX)
