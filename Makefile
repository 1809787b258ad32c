PYTHON ?= python3
BIN := .venv/bin
BOTH_CORES := -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo study test test-slow calibration cluster-test gpu-check lint

demo: .venv/installed
	$(BIN)/python -m raydebias.study demo

study: .venv/installed
	$(BIN)/python -m raydebias.study hans_sweep $(ARGS)

test: .venv/installed-dev
	$(BIN)/python -m pytest $(BOTH_CORES) $(ARGS)

test-slow: .venv/installed-dev
	$(BIN)/python -m pytest -m slow $(BOTH_CORES) $(ARGS)

calibration: .venv/installed-dev
	$(BIN)/python -m pytest -q -s tests/analysis/test_calibration.py tests/analysis/test_compare.py::test_the_interval_covers_the_truth

cluster-test: .venv/installed-dev
	$(BIN)/python -m pytest -m slow tests/execution/test_cluster.py

# It installs nothing, so that it runs in a GPU machine's own Python, offline. DEVICE=cpu rehearses it.
DEVICE ?= cuda
gpu-check:
	$(PYTHON) benchmarks/gpu_check.py --device $(DEVICE) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# torch goes through pip, which honours a machine's own choice of build. uv installs the rest many times faster.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt torch uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt -e .
	$(BIN)/python -m compileall -q raydebias
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[dev]'
	touch $@
