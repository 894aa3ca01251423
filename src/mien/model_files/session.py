"""Running a model file."""

import hashlib
import io
import logging
import os
import threading
from contextlib import nullcontext, redirect_stdout
from functools import cache

import numpy as np

from mien.core.settings import DEVICES, check_choice
from mien.errors import FileError, MienError, blame
from mien.model_files.card import CARD_KEY, parse_card

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads
import onnxruntime

onnxruntime.disable_telemetry_events()  # the builds that report through Windows ignore the variable
log = logging.getLogger(__name__)

# ONNX Runtime's name for each device, and the build that has it.
PROVIDERS = {
    "cpu": ("CPUExecutionProvider", "onnxruntime"),
    "cuda": ("CUDAExecutionProvider", "onnxruntime-gpu"),
    "coreml": ("CoreMLExecutionProvider", "onnxruntime on macOS"),
    "directml": ("DmlExecutionProvider", "onnxruntime-directml"),
}
# Their builds are installed on purpose, whereas every Mac's lists CoreML.
AUTOMATIC = ("cuda", "directml")
DIRECTML_LOCK = threading.Lock()  # its sessions share a device, which takes one call at a time


def choose_providers(device: str) -> list[str]:
    """The CPU comes last, for any operator that the device lacks."""
    check_choice("device", device, DEVICES)
    present = [name for name, (provider, _) in PROVIDERS.items() if provider in onnxruntime.get_available_providers()]
    if device not in ("auto", *present):
        raise MienError(
            f"the device {device} is absent: it needs {PROVIDERS[device][1]}, and this build has {', '.join(present)}"
        )
    wanted = [name for name in AUTOMATIC if name in present][:1] if device == "auto" else [device]
    return [PROVIDERS[name][0] for name in dict.fromkeys([*wanted, "cpu"])]


@cache
def load_cuda_libraries() -> None:
    """Those that pip installed are not on the system's path."""
    with redirect_stdout(io.StringIO()):  # it lists the missing ones among mien's results
        onnxruntime.preload_dlls()


@cache
def warn_once(message: str) -> None:
    log.warning("%s", message)


def start_session(content: bytes, providers: list[str]) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Small networks gain nothing from a pool, and one that spins starves the encoder.
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # it would keep the memory of the largest picture for good
    options.log_severity_level = 4
    directml = PROVIDERS["directml"][0] in providers
    options.enable_mem_pattern = not directml
    if PROVIDERS["cuda"][0] in providers:
        load_cuda_libraries()
    with DIRECTML_LOCK if directml else nullcontext():
        return onnxruntime.InferenceSession(content, options, providers, enable_fallback=False)


def open_session(content: bytes, device: str) -> onnxruntime.InferenceSession:
    """On `device`. Only "auto" may fall back to the CPU, and it says so."""
    providers = choose_providers(device)
    try:
        session, cause = start_session(content, providers), "check its driver and libraries"
    except Exception as error:
        if len(providers) == 1:
            raise
        session, cause = start_session(content, providers[-1:]), " ".join(str(error).split())
    # A provider whose libraries do not load is left out without an error.
    if providers[0] not in session.get_providers():
        name = next(name for name in PROVIDERS if PROVIDERS[name][0] == providers[0])
        message = f"the device {name} is installed but did not start ({cause})"
        if device != "auto":
            raise MienError(message)
        warn_once(f"{message}; using the CPU")
    return session


class Model:
    """A network with its card. Several threads may run it at once."""

    def __init__(self, origin: str, content: bytes, device: str = "auto") -> None:
        self.origin, self.content, self.device = origin, content, device
        self.digest = hashlib.sha256(content).hexdigest()
        # ONNX Runtime's errors share no base class but Exception.
        with blame(origin, "is not a model that mien can use", Exception):
            self.session = open_session(content, device)
            metadata = self.session.get_modelmeta().custom_metadata_map
            if CARD_KEY not in metadata:
                raise ValueError("it has no card")
            self.card = parse_card(metadata[CARD_KEY])
        self.lock = DIRECTML_LOCK if PROVIDERS["directml"][0] in self.session.get_providers() else nullcontext()

    def __reduce__(self) -> tuple[type, tuple[str, bytes, str]]:
        """A session cannot travel to a cluster's workers, but its file can."""
        return Model, (self.origin, self.content, self.device)

    @property
    def citation(self) -> str:
        return f"the trained {self.card.task} model {self.card.name} (SHA-256 {self.digest})"

    def __call__(self, pixels: np.ndarray, **others: np.ndarray) -> list[np.ndarray]:
        """Run on (N, H, W, 3) uint8 RGB."""
        with self.lock, blame(self.origin, "failed to run", Exception):
            outputs = self.session.run(None, {"pixels": pixels, **others})
            if not all(np.isfinite(output).all() for output in outputs):
                raise FileError(self.origin, "is damaged: it gives values that are not numbers")
        return outputs
