"""`mien export`: making a model file smaller. None of it needs PyTorch."""

import mien.model_files.session  # noqa: F401  # turns telemetry off before ONNX Runtime's tools load it
