"""Checking that a stranger's model does nothing but arithmetic on what is inside its own file.

The few fields are read by their numbers in onnx.proto, since importing `onnx` takes longer than editing a photo.
"""

from collections import defaultdict
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from mien.errors import FileError, blame
from mien.model_files.mobile import is_mobile, refuse_unsafe_mobile

MODEL_GRAPH, MODEL_FUNCTIONS = 7, 25
GRAPH_NODES, GRAPH_TENSORS, GRAPH_SPARSE_TENSORS = 1, 5, 15
NODE_ATTRIBUTES, NODE_DOMAIN = 5, 7
ATTRIBUTE_TENSORS, ATTRIBUTE_GRAPHS_AND_SPARSE_TENSORS = (5, 10), (6, 11, 22, 23)
TENSOR_EXTERNAL_DATA, TENSOR_LOCATION = 13, 14


def fields(messages: list[Any]) -> dict[int, list[Any]]:
    """The values in all of `messages`, by field number."""
    found = defaultdict(list)
    for message in messages:
        for field in UnknownFieldSet(Empty.FromString(message)):  # type: ignore[attr-defined]
            found[field.field_number].append(field.data)
    return found


def refuse_unsafe(origin: str, content: bytes) -> None:
    if is_mobile(content):
        refuse_unsafe_mobile(origin, content)
        return
    with blame(origin, "is not a whole ONNX file", DecodeError, TypeError):
        model = fields([content])
        graph = fields(model[MODEL_GRAPH])
        nodes = fields(graph[GRAPH_NODES])
        attributes = fields(nodes[NODE_ATTRIBUTES])
        tensors = fields(
            [*graph[GRAPH_TENSORS], *(each for number in ATTRIBUTE_TENSORS for each in attributes[number])]
        )
    if not model[MODEL_GRAPH]:
        raise FileError(origin, "is not an ONNX file")
    if tensors[TENSOR_EXTERNAL_DATA] or any(tensors[TENSOR_LOCATION]):
        raise FileError(origin, "is refused: it reads weights from other files")
    if (
        model[MODEL_FUNCTIONS]
        or graph[GRAPH_SPARSE_TENSORS]
        or any(domain not in (b"", b"ai.onnx") for domain in nodes[NODE_DOMAIN])
        or any(attributes[number] for number in ATTRIBUTE_GRAPHS_AND_SPARSE_TENSORS)
    ):
        raise FileError(origin, "is refused: it holds custom operators, loops or sparse tensors")
