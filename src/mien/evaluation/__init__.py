"""Scoring models, and reporting on a training run. None of it needs PyTorch."""
