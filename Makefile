PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := setup.py iree_core/hal/native/build.py $(wildcard */*/native/*.[ch])
KERNEL_TESTS := tests/operators tests/compiler/kernels tests/compiler/passes tests/compiler/test_random_graphs.py

.PHONY: demo test test-x86 test-aarch64 fuzz lint wheel clean

demo: $(VENV)/demo.stamp
	$(BIN)/python tools/demo.py

test: $(VENV)/dev.stamp
	$(BIN)/python -m pytest -q -n auto $(ARGS)

# Samples of the tests on code for other CPUs. ARGS="--one-in 1" runs them all.
test-x86: $(VENV)/dev.stamp
	TFLITE_SHIM_TARGET=x86-64-v3 $(BIN)/python -m pytest -q -n auto --one-in 3 $(KERNEL_TESTS) $(ARGS)
	TFLITE_SHIM_TARGET=x86-64-v2 $(BIN)/python -m pytest -q -n auto --one-in 5 $(KERNEL_TESTS) $(ARGS)

test-aarch64: $(VENV)/dev.stamp
	QEMU_CPU=neoverse-n1 tools/aarch64_python.sh -m pytest -q --one-in 23 $(KERNEL_TESTS) $(ARGS)
	QEMU_CPU=cortex-a53 tools/aarch64_python.sh -m pytest -q --one-in 37 $(KERNEL_TESTS) $(ARGS)

fuzz: $(VENV)/dev.stamp
	$(BIN)/python -m pip install -q atheris
	$(BIN)/python -m tools.fuzz $(ARGS)

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: $(VENV)/dev.stamp
	$(BIN)/python -m build

clean:
	rm -rf $(VENV) $(VENV)-* build dist *.egg-info iree_core/hal/*.so tflite_shim/runtime/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo.stamp: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[compare]'
	touch $@

$(VENV)/dev.stamp: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@
