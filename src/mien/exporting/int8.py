"""Static 8-bit quantisation of a graph's stacks of convolutions. What comes before and after them stays float."""

from collections.abc import Collection, Iterable, Sequence
from copy import deepcopy

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from mien.exporting.graphs import Feed, index_weights, list_convolutions, scratch_file

# What may join two convolutions without leaving integers. Sampling grids and colour arithmetic need more than 8 bits.
JOINERS = ("Relu", "LeakyRelu", "Add", "Resize", "MaxPool")
SAMPLERS = ("GridSample", "GatherElements")  # their second input says where to look
MOST_PICTURE_CHANNELS = 4
LARGE = 40_000  # numbers: more than any table about landmarks holds


class Feeds(CalibrationDataReader):
    def __init__(self, feeds: Iterable[Feed]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def trace_back(graph: ModelProto, names: Iterable[str]) -> set[str]:
    """The tensors `names`, and those that they are computed from, back to the nearest convolutions."""
    found = set(names)
    for node in reversed(graph.graph.node):
        if node.op_type not in ("Conv", "Shape") and found.intersection(node.output):
            found.update(node.input)
    return found


def trace_grids(graph: ModelProto) -> set[str]:
    return trace_back(graph, (node.input[1] for node in graph.graph.node if node.op_type in SAMPLERS))


def list_hidden(graph: ModelProto) -> list[str]:
    """All but those that read a picture, which are no faster in int8, and those that give an answer or a place."""
    weights, exact = (
        index_weights(graph),
        trace_back(graph, (each.name for each in graph.graph.output)) | trace_grids(graph),
    )
    return [
        node.name
        for node in list_convolutions(graph)
        if node.output[0] not in exact and weights[node.input[1]].dims[1] > MOST_PICTURE_CHANNELS
    ]


def follow_joiners(nodes: Iterable[NodeProto], chosen: Collection[str], *, forwards: bool) -> set[str]:
    """The chosen convolutions, and the joiners that come straight after them, or else before them."""
    found: set[str] = set()
    reached: set[str] = set()
    for node in nodes:
        near, far = (node.input, node.output) if forwards else (node.output, node.input)
        if node.name in chosen or (node.op_type in JOINERS and reached.intersection(near)):
            found.add(node.name)
            reached.update(far)
    return found


def store_as_half(graph: ModelProto) -> ModelProto:
    """Store large float weights, such as textures and dense layers, in 16 bits. They are widened once, on loading."""
    weights = index_weights(graph)
    for name in sorted(weights.keys() - trace_grids(graph)):
        values = numpy_helper.to_array(tensor := weights[name])
        if values.dtype == np.float32 and values.size > LARGE and np.abs(values).max() < np.finfo(np.float16).max:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))
    return graph


def quantise(graph: ModelProto, feeds: Sequence[Feed], chosen: Collection[str] = ()) -> ModelProto:
    """With the `chosen` convolutions, or else all the hidden ones, in int8 over the ranges that `feeds` reach."""
    nodes, chosen = graph.graph.node, chosen or list_hidden(graph)
    after = follow_joiners(nodes, chosen, forwards=True)
    between = after & follow_joiners(reversed(nodes), chosen, forwards=False)
    rectifiers = {node.name for node in nodes if node.op_type == "Relu"} & after  # they come free
    with scratch_file("int8.onnx") as path:
        quantize_static(
            deepcopy(graph),
            path,
            Feeds(feeds),
            op_types_to_quantize=["Conv", *JOINERS],
            nodes_to_quantize=sorted(between | rectifiers),
            per_channel=True,
            # Sums of full 8-bit weights overflow on x86 processors without VNNI.
            reduce_range=True,
            activation_type=QuantType.QUInt8,
        )
        return store_as_half(onnx.load(path))
