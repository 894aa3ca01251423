"""Splitting a convolution into a thinner one and a 1x1, along the main axes of its responses (Zhang et al. 2015).

Trained weights are seldom of low rank, but what they make of real faces often is.
"""

import math
from collections.abc import Sequence
from copy import deepcopy

import numpy as np
from onnx import ModelProto, helper, numpy_helper

from mien.exporting.graphs import Feed, index_weights, list_convolutions, probe
from mien.exporting.int8 import list_hidden

RANK_STEP = 4  # integer kernels take four channels at a time
MOST_COST = 0.85  # of the whole convolution's, for a split to be worth its second pass


class Factoriser:
    def __init__(self, graph: ModelProto, feeds: Sequence[Feed]) -> None:
        self.graph, hidden = graph, list_hidden(graph)
        nodes = [
            node
            for node in list_convolutions(graph)
            if node.name in hidden and all(each.i == 1 for each in node.attribute if each.name == "group")
        ]
        # By weight, since one that is used twice must still be stored once.
        self.moments: dict[str, np.ndarray] = {}
        responder = probe(graph, [node.output[0] for node in nodes]) if nodes else None
        for responses in (responder(**feed) for feed in feeds) if responder else ():
            for node, response in zip(nodes, responses, strict=True):
                rows = np.moveaxis(response, 1, 0).reshape(response.shape[1], -1)
                rows = np.vstack([rows, np.ones_like(rows[:1])])
                self.moments[node.input[1]] = self.moments.get(node.input[1], 0) + (rows @ rows.T).astype(np.float64)
        self.names = {node.name for node in nodes}

    def find_axes(self, weight: str, lost: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean response, and the (channels, rank) axes that hold all but `lost` of its variance."""
        moments = self.moments[weight] / self.moments[weight][-1, -1]
        mean = moments[-1, :-1]
        variances, axes = np.linalg.eigh(moments[:-1, :-1] - np.outer(mean, mean))
        rank = np.sum(variances.cumsum() > lost * variances.sum())
        return mean, axes[:, ::-1][:, : max(math.ceil(rank / RANK_STEP), 1) * RANK_STEP]

    def split(self, lost: float) -> ModelProto:
        graph = deepcopy(self.graph)
        tensors, nodes = index_weights(graph), []
        for node in graph.graph.node:
            nodes.append(node)
            if node.name not in self.names:
                continue
            result, name = node.output[0], node.input[1]
            weight, (mean, axes) = numpy_helper.to_array(tensors[name]), self.find_axes(name, lost)
            if axes.shape[1] * (weight[0].size + len(weight)) > MOST_COST * weight.size:
                continue
            bias = numpy_helper.to_array(tensors[node.input[2]]) if node.input[2:] else np.zeros_like(mean)
            parts = {
                f"{name}.thin": np.tensordot(axes.T, weight, 1),
                f"{node.name}.thin_bias": axes.T @ (bias - mean),
                f"{name}.spread": axes.reshape(axes.shape + (1,) * (weight.ndim - 2)),
                f"{name}.mean": mean,
            }
            tensors |= {key: numpy_helper.from_array(value.astype(np.float32), key) for key, value in parts.items()}
            keys = list(parts)
            node.input[1:], node.output[0] = keys[:2], f"{result}.thin"
            nodes.append(helper.make_node("Conv", [node.output[0], *keys[2:]], [result], f"{node.name}.spread"))
        used = {name for node in nodes for name in node.input} | {each.name for each in graph.graph.output}
        kept = [tensor for name, tensor in tensors.items() if name in used]
        graph.graph.CopyFrom(helper.make_graph(nodes, graph.graph.name, graph.graph.input, graph.graph.output, kept))
        return graph
