"""ONNX Runtime's mobile format, held to the same rule as ONNX: nothing but arithmetic on what is inside the file."""

import struct
from importlib import import_module

import mien.model_files.session  # noqa: F401  # turns telemetry off before ONNX Runtime loads
from mien.errors import FileError, blame

MOBILE_SUFFIX = ".ort"
# What ONNX Runtime's optimiser makes of standard operators. Others of its own, such as EPContext, open files.
FUSED_OPERATORS = {
    b"com.microsoft": {
        *(b"FusedConv", b"FusedGemm", b"FusedMatMul", b"Gelu", b"BiasGelu", b"QuickGelu", b"NhwcMaxPool", b"QGemm"),
        *(b"QLinearAdd", b"QLinearAveragePool", b"QLinearConcat", b"QLinearConv", b"QLinearLeakyRelu", b"QLinearMul"),
    }
}
MOST_PARTS = 200_000  # tables may share their parts, so a small file can list billions


def is_mobile(content: bytes) -> bool:
    return content[4:8] == b"ORTM"


def refuse_unsafe_mobile(origin: str, content: bytes) -> None:
    import_module("onnxruntime.tools.ort_format_model")  # puts its readers on the path
    reader = import_module("ort_flatbuffers_py.fbs.InferenceSession").InferenceSession
    with blame(origin, "is not a whole model file", struct.error, AttributeError, TypeError):
        graph = reader.GetRootAs(content).Model().Graph()
        parts = graph.NodesLength() + graph.InitializersLength()
        nodes = [graph.Nodes(index) for index in range(min(graph.NodesLength(), MOST_PARTS))]
        if parts + sum(node.AttributesLength() for node in nodes) > MOST_PARTS:
            raise FileError(origin, f"is over the limit of {MOST_PARTS:,} operators, settings and weights")
        attributes = [node.Attributes(index) for node in nodes for index in range(node.AttributesLength())]
        tensors = [*map(graph.Initializers, range(graph.InitializersLength())), *(each.T() for each in attributes)]
        if any(tensor.ExternalDataOffset() >= 0 for tensor in tensors if tensor):
            raise FileError(origin, "is refused: it reads weights from other files")
        if (
            graph.SparseInitializersLength()
            or any(each.G() or each.GraphsLength() or each.TensorsLength() for each in attributes)
            or any(node.Domain() and node.OpType() not in FUSED_OPERATORS.get(node.Domain(), ()) for node in nodes)
        ):
            raise FileError(origin, "is refused: it holds custom operators, loops or sparse tensors")
