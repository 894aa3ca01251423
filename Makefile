PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0
# On Linux, PyPI's PyTorch brings gigabytes of CUDA libraries, which are of no use without a GPU.
CPU_ONLY := $(shell [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1 && echo yes)

.PHONY: install demo demo-swap serve test lint

install: .venv/installed

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[demo]'
	touch $@

.venv/installed: .venv/base
ifeq ($(CPU_ONLY),yes)
	$(BIN)/pip install -q '$(TORCH)+cpu' 2>/dev/null || $(BIN)/pip install -q '$(TORCH)' --index-url https://download.pytorch.org/whl/cpu
endif
	$(BIN)/pip install -q -e '.[train,dev]'
	touch $@

demo: .venv/base
	$(BIN)/python examples/looks.py demo

demo-swap: install
	$(BIN)/python examples/swap.py demo

serve: install
	$(BIN)/mien serve

tests/browser/node_modules: tests/browser/package.json
	npm install --prefix tests/browser --no-package-lock --no-audit --no-fund --ignore-scripts --silent
	touch $@

test: install $(if $(shell command -v npm),$(subst package.json,node_modules,$(wildcard tests/browser/package.json)))
	$(BIN)/pytest -q -n auto

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
