PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE_SOURCES = $(shell find csrc tests -name '*.h' -o -name '*.cpp' -o -name '*.cu')

.PHONY: build demo test cuda-check emulated-test gpu-check lint format benchmark clean

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet torch==2.13.0 numpy 'setuptools>=77' ninja
	@echo 'Compiling the kernels, which takes a few minutes the first time'
	$(BIN)/pip install --quiet --no-build-isolation --editable '.[test,lint]'
	touch $@

build: $(VENV)/.installed
	$(BIN)/python setup.py --quiet build_ext --inplace

demo: build
	$(BIN)/torchff energy

test: build
	$(BIN)/pytest -q

# Needs nvcc, but no GPU.
cuda-check: $(VENV)/.installed
	$(BIN)/python tools/check_cuda.py

# Needs neither.
emulated-test: $(VENV)/.installed
	$(BIN)/python tests/emulator/build.py
	$(BIN)/pytest -q --device emulated tests/ops tests/terms tests/gpu tests/emulator

# Uses $(PYTHON) as it is. STAGES picks from tests, sanitizer, graph and benchmark.
gpu-check:
	$(PYTHON) tools/check_gpu.py $(STAGES)

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE_SOURCES)

format: $(VENV)/.installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE_SOURCES)

benchmark: build
	$(BIN)/python benchmarks/forces.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/training.py

clean:
	rm -rf build torchff_*.so
