PYTHON ?= python3
VENV ?= .venv
DIST ?= dist
LLVMLITE ?= 0.44 0.45 0.46 0.47 0.48 0.49
TUNINGS ?= x86-64-v2:nehalem,32,256 x86-64-v3:znver3,32,512 x86-64-v4:skylake-avx512,32,1024 \
  x86-64-v4+avx512vnni:sapphirerapids,48,2048 x86-64-v4+avx512vnni+avx512vbmi:znver4,32,1024
BIN := $(VENV)/bin
WHEEL_TOOLS := $(VENV)-wheels
NATIVE := setup.py iree_core/hal/native/build.py $(wildcard */*/native/*.[ch])
KERNEL_TESTS := tests/operators tests/compiler/kernels tests/compiler/passes tests/compiler/test_random_graphs.py

.PHONY: demo test test-x86 test-tunings test-aarch64 test-windows test-llvmlite kernel-diff fuzz lint wheels clean

demo: $(VENV)/demo.stamp
	$(BIN)/python tools/demo.py

test: $(VENV)/dev.stamp
	$(BIN)/python -m pytest -q -n auto $(ARGS)

# Samples of the tests on code for other CPUs. ARGS="--one-in 1" runs them all.
test-x86: $(VENV)/dev.stamp
	TFLITE_SHIM_TARGET=x86-64-v3 $(BIN)/python -m pytest -q -n auto --one-in 3 $(KERNEL_TESTS) $(ARGS)
	TFLITE_SHIM_TARGET=x86-64-v2 $(BIN)/python -m pytest -q -n auto --one-in 5 $(KERNEL_TESTS) $(ARGS)
	$(BIN)/python -m pytest -q -n auto --software-amx --one-in 7 $(KERNEL_TESTS) $(ARGS)

# All the tests, with the choices that the cost model makes on other CPUs. This one must have AVX-512 and VNNI.
test-tunings: $(VENV)/dev.stamp
	set -e; for each in $(TUNINGS); do \
	  TFLITE_SHIM_TARGET=$${each%:*} $(BIN)/python -m pytest -q -n auto --tuned-for $${each#*:} $(ARGS); \
	done

test-aarch64: $(VENV)/dev.stamp
	QEMU_CPU=neoverse-n1 tools/aarch64_python.sh -m pytest -q --one-in 23 $(KERNEL_TESTS) $(ARGS)
	QEMU_CPU=cortex-a53 tools/aarch64_python.sh -m pytest -q --one-in 37 $(KERNEL_TESTS) $(ARGS)

# All the tests, on a Windows Python under Wine.
test-windows: $(WHEEL_TOOLS)/stamp
	$(WHEEL_TOOLS)/bin/python -m tools.windows_python -m pytest -q -n auto $(ARGS)

# A sample on each older release of llvmlite that we accept.
test-llvmlite: $(VENV)/dev.stamp
	set -e; for release in $(LLVMLITE); do \
	  folder=$(abspath $(VENV))-llvmlite-$$release; \
	  test -d $$folder || $(BIN)/python -m pip install -q --target $$folder "llvmlite==$$release.*"; \
	  PYTHONPATH=$$folder $(BIN)/python -m pytest -q -n auto --one-in 3 $(KERNEL_TESTS) $(ARGS); \
	done

# Which kernels differ from those of a commit, on every target. ARGS="--help" tells more.
kernel-diff: $(VENV)/dev.stamp
	$(BIN)/python -m tools.kernel_diff $(ARGS)

fuzz: $(VENV)/dev.stamp
	$(BIN)/python -m pip install -q atheris
	$(BIN)/python -m tools.fuzz $(ARGS)

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/windows
	$(BIN)/lint-imports

# For Linux, Windows and macOS, and every Python. Then the stand-ins.
wheels: $(WHEEL_TOOLS)/stamp
	$(WHEEL_TOOLS)/bin/python tools/build_wheels.py --output "$(DIST)" $(ARGS)
	$(WHEEL_TOOLS)/bin/python stand-ins/build.py "$(DIST)"

clean:
	rm -rf $(VENV) $(VENV)-* build dist *.egg-info $(foreach kind,so pyd,iree_core/hal/*.$(kind) tflite_shim/runtime/*.$(kind))

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo.stamp: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[compare]'
	touch $@

$(VENV)/dev.stamp: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@

$(WHEEL_TOOLS)/stamp: tools/wheel-requirements.txt
	test -e $(WHEEL_TOOLS)/bin/pip || $(PYTHON) -m venv $(WHEEL_TOOLS)
	$(WHEEL_TOOLS)/bin/python -m pip install -q -r $<
	touch $@
