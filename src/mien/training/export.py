"""From a trained network to a model file."""

import io
import warnings

import onnx
import torch

from mien.model_files.card import CARD_KEY
from mien.training.recipe import Export


class OnDevice(torch.nn.Module):
    def __init__(self, net: torch.nn.Module, device: torch.device) -> None:
        super().__init__()
        self.net, self.device = net, device

    def forward(self, *inputs: torch.Tensor) -> object:
        with self.device:
            return self.net(*inputs)


def export_onnx(export: Export) -> bytes:
    side = export.card.size or 64
    inputs = {"pixels": torch.zeros((2, side, side, 3), dtype=torch.uint8), **export.other_inputs}
    free_axes = {0: "batch"} if export.card.size else {0: "batch", 1: "height", 2: "width"}
    traced = io.BytesIO()
    # The exporter crashes if its own constants are made on a GPU, where the network's must be.
    network = OnDevice(export.net, inputs["pixels"].device).eval()
    with warnings.catch_warnings(action="ignore"), torch.device("cpu"):
        torch.onnx.export(
            network,
            tuple(inputs.values()),
            traced,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(export.outputs),
            dynamic_axes={"pixels": free_axes}
            | {name: {0: f"{name}_batch"} for name in (*export.other_inputs, *export.outputs)},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(traced.getvalue())
    onnx.helper.set_model_props(model, {CARD_KEY: export.card.to_json()})
    return model.SerializeToString()
