"""Running a model file."""

import hashlib
import os
import threading
from contextlib import nullcontext

import numpy as np

from mien.core.settings import DEVICES, check_choice
from mien.errors import FileError, MienError, blame
from mien.model_files.card import CARD_KEY, parse_card

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads
import onnxruntime

# ONNX Runtime's name for each device, and the build that has it.
PROVIDERS = {
    "cpu": ("CPUExecutionProvider", "onnxruntime"),
    "cuda": ("CUDAExecutionProvider", "onnxruntime-gpu"),
    "coreml": ("CoreMLExecutionProvider", "onnxruntime on macOS"),
    "directml": ("DmlExecutionProvider", "onnxruntime-directml"),
}
# Their builds are installed on purpose, whereas every Mac's lists CoreML.
AUTOMATIC = ("cuda", "directml")


def providers_for(device: str) -> list[str]:
    """The CPU comes last, for any operator that the device lacks."""
    check_choice("device", device, DEVICES)
    present = [name for name, (provider, _) in PROVIDERS.items() if provider in onnxruntime.get_available_providers()]
    if device not in ("auto", *present):
        raise MienError(
            f"the device {device} is absent: it needs {PROVIDERS[device][1]}, and this build has {', '.join(present)}"
        )
    wanted = [name for name in AUTOMATIC if name in present][:1] if device == "auto" else [device]
    return [PROVIDERS[name][0] for name in dict.fromkeys([*wanted, "cpu"])]


class Model:
    """A network with its card. Several threads may run it at once."""

    def __init__(self, origin: str, content: bytes, device: str = "auto") -> None:
        self.origin, self.content, self.device = origin, content, device
        self.digest = hashlib.sha256(content).hexdigest()
        options, providers = onnxruntime.SessionOptions(), providers_for(device)
        # Small networks gain nothing from a pool, and one that spins starves the encoder.
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # it would keep the memory of the largest picture for good
        options.log_severity_level = 4
        # DirectML takes neither memory patterns nor two calls at once.
        options.enable_mem_pattern = PROVIDERS["directml"][0] not in providers
        self.turn = nullcontext() if options.enable_mem_pattern else threading.Lock()
        where = f" with {providers[0]}" if len(providers) > 1 else ""
        # ONNX Runtime's errors share no base class but Exception.
        with blame(origin, f"is not a model that mien can use{where}", Exception):
            self.session = onnxruntime.InferenceSession(content, options, providers, enable_fallback=False)
            metadata = self.session.get_modelmeta().custom_metadata_map
            if CARD_KEY not in metadata:
                raise ValueError("it has no card")
            self.card = parse_card(metadata[CARD_KEY])
        # A provider whose libraries do not load is left out without an error.
        if device != "auto" and providers[0] not in self.session.get_providers():
            raise MienError(f"the device {device} is installed but did not start; check its driver and libraries")

    def __reduce__(self) -> tuple[type, tuple[str, bytes, str]]:
        """A session cannot travel to a cluster's workers, but its file can."""
        return Model, (self.origin, self.content, self.device)

    @property
    def citation(self) -> str:
        return f"the trained {self.card.task} model {self.card.name} (SHA-256 {self.digest})"

    def __call__(self, pixels: np.ndarray, **others: np.ndarray) -> list[np.ndarray]:
        """Run on (N, H, W, 3) uint8 RGB."""
        with self.turn, blame(self.origin, "failed to run", Exception):
            outputs = self.session.run(None, {"pixels": pixels, **others})
            if not all(np.isfinite(output).all() for output in outputs):
                raise FileError(self.origin, "is damaged: it gives values that are not numbers")
        return outputs
