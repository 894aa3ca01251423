"""`--from MODEL`: putting a model file's weights back into the network that it was exported from.

Most keep their names in the file. The rest were folded into constants, and are known by their shapes and their order.
"""

import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from onnx import numpy_helper
from torch import Tensor, nn

from mien.errors import FileError
from mien.exporting.graphs import parse_graph
from mien.model_files.session import Model

TRAINED_RMS = 0.05  # of a filter under Muon. Folded filters have any scale, which would change how fast they learn
LAYERS = (nn.Conv2d, nn.Linear, nn.PReLU, nn.BatchNorm2d)


def strip_wrappers(name: str) -> str:
    return re.sub(r"^(net\.)+", "", name)


class ModelWeights:
    def __init__(self, model: Model) -> None:
        graph = parse_graph(model).graph
        values = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in graph.initializer}
        # The exporter stores equal tensors once.
        copies = [node for node in graph.node if node.op_type == "Identity" and node.input[0] in values]
        values |= {node.output[0]: values[node.input[0]] for node in copies}
        self.model, self.named = model, {strip_wrappers(name): value for name, value in values.items()}
        # In the order of use, each with the operator that uses it.
        users = {name: node.op_type for node in graph.node if node not in copies for name in node.input}
        self.folded = [(users[name], values[name]) for name in users if name in values and name.startswith("onnx::")]
        self.unused_biases = {value for user, value in self.folded if user == "Conv" and value.ndim == 1}

    def describe(self) -> dict[str, Any]:
        """What the new model's card keeps of this one's."""
        card = self.model.card
        return card.training | {"sha256": self.model.digest, "data": card.data, "licence": card.licence}

    def refuse(self) -> FileError:
        cause = "does not fit this recipe's network: it has another arch or size, or `mien export` has shrunk it"
        return FileError(self.model.origin, cause)

    def take(self, *shape: int, operator: str = "") -> Tensor:
        """The next folded constant of this shape, leaving aside axes of length 1."""
        for index, (user, value) in enumerate(self.folded):
            if operator in ("", user) and list(value.squeeze().shape) == [side for side in shape if side > 1]:
                self.unused_biases.discard(value)
                return self.folded.pop(index)[1].reshape(shape)
        raise self.refuse()

    @torch.no_grad()
    def load_named(self, net: nn.Module, prefix: str = "") -> set[Tensor]:
        """Fill what the file names, after the pattern `prefix`, and return the parameters that are left."""
        found = {name[match.end() :]: value for name, value in self.named.items() if (match := re.match(prefix, name))}
        left: set[Tensor] = set(net.parameters())
        for name, tensor in net.state_dict(keep_vars=True).items():
            if (value := found.get(strip_wrappers(name))) is not None:
                if value.shape != tensor.shape:
                    raise self.refuse()
                tensor.copy_(value)
                left.discard(tensor)
        return left

    def load(self, net: nn.Module, prefix: str = "", run: Callable[[], object] = lambda: None) -> None:
        """Fill all of `net`. If it has folded layers, `run` must pass a batch of training data through it."""
        left, pending = self.load_named(net, prefix), list[tuple[Tensor, Tensor]]()
        if left:
            with ExitStack() as hooks:
                for layer in net.modules():
                    if isinstance(layer, LAYERS):
                        hooks.enter_context(layer.register_forward_pre_hook(partial(self.unfold, left, pending)))
                run()
        if left or self.unused_biases:
            raise self.refuse()

    @torch.no_grad()
    def unfold(self, left: set[Tensor], pending: list[tuple[Tensor, Tensor]], layer: Any, inputs: tuple) -> None:
        """Fill a layer just before it first runs. A convolution leaves its gain and bias `pending`, for its norm."""
        if layer.weight not in left:
            return
        if isinstance(layer, nn.Conv2d):
            weight = self.take(*layer.weight.shape, operator="Conv")
            gain = (weight.square().mean((1, 2, 3)).sqrt() / TRAINED_RMS).clamp(min=1e-8)
            pending.append((gain, self.take(len(gain), operator="Conv")))
            layer.weight.copy_(weight / gain[:, None, None, None])
            if layer.bias is not None:
                layer.bias.zero_()
        elif isinstance(layer, nn.Linear):
            layer.weight.copy_(self.take(*layer.weight.T.shape, operator="MatMul").T)
        elif isinstance(layer, nn.PReLU):
            layer.weight.copy_(self.take(*layer.weight.shape, operator="PRelu"))
        elif pending:
            # With this batch's statistics it gives the file's outputs in training too.
            (gain, bias), (variance, mean) = pending.pop(), torch.var_mean(inputs[0].float(), (0, 2, 3))
            values = {"weight": gain * (variance + layer.eps).sqrt(), "bias": gain * mean + bias}
            layer.load_state_dict(layer.state_dict() | values | {"running_mean": mean, "running_var": variance})
        else:
            raise self.refuse()
        left.difference_update(layer.parameters())
