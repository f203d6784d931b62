PYTHON ?= python3
VENV ?= .venv
CUDA_EXTRA ?= cuda
BIN = $(VENV)/bin
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist worksteal

# Packages are installed without bytecode, so that only the modules in use are compiled, once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint gpu-check

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@

demo: $(VENV)/.installed
	$(BIN)/marrscope examine timm/resnet18.a1_in1k facebook/dinov2-small --tasks surface correspondence --untrained-draws 0

test: $(VENV)/.installed
	$(PYTEST) -m "not extended"

test-all: $(VENV)/.installed
	$(PYTEST)

$(VENV)/.cuda-installed: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[$(CUDA_EXTRA)]"
	touch $@

gpu-check: $(VENV)/.cuda-installed
	$(BIN)/python scripts/check_gpu.py gpu-check.txt

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
