"""Running a model file."""

import hashlib
import os

import numpy as np

from mien.errors import FileError, blame
from mien.model_files.card import CARD_KEY, parse_card

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads
import onnxruntime

ACCELERATORS = ("CUDAExecutionProvider", "DmlExecutionProvider")


class Model:
    """A network with its card. Several threads may run it at once."""

    def __init__(self, origin: str, content: bytes) -> None:
        self.origin, self.digest = origin, hashlib.sha256(content).hexdigest()
        options = onnxruntime.SessionOptions()
        # Small networks gain nothing from a pool, and one that spins starves the encoder.
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # it would keep the memory of the largest picture for good
        options.log_severity_level = 4
        providers = [name for name in ACCELERATORS if name in onnxruntime.get_available_providers()]
        # ONNX Runtime's errors share no base class but Exception.
        with blame(origin, "is not a model that mien can use", Exception):
            self.session = onnxruntime.InferenceSession(
                content, options, [*providers, "CPUExecutionProvider"], enable_fallback=False
            )
            metadata = self.session.get_modelmeta().custom_metadata_map
            if CARD_KEY not in metadata:
                raise ValueError("it has no card")
            self.card = parse_card(metadata[CARD_KEY])

    @property
    def citation(self) -> str:
        return f"the trained {self.card.task} model {self.card.name} (SHA-256 {self.digest})"

    def __call__(self, pixels: np.ndarray, **others: np.ndarray) -> list[np.ndarray]:
        """Run on (N, H, W, 3) uint8 RGB."""
        with blame(self.origin, "failed to run", Exception):
            outputs = self.session.run(None, {"pixels": pixels, **others})
            if not all(np.isfinite(output).all() for output in outputs):
                raise FileError(self.origin, "is damaged: it gives values that are not numbers")
        return outputs
