PYTHON ?= python3
BIN := .venv/bin
BOTH_CORES := -n 2 --dist loadfile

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
	$(BIN)/python -m pytest -q -s tests/test_calibration.py tests/test_compare.py::test_the_interval_covers_the_truth

cluster-test: .venv/installed-dev
	$(BIN)/python -m pytest -m slow tests/test_cluster.py

# It installs nothing, so that it runs in a GPU machine's own Python, offline. DEVICE=cpu rehearses it.
DEVICE ?= cuda
gpu-check:
	$(PYTHON) -c "import torch; torch.zeros(1, device='$(DEVICE)')"
	HF_HUB_OFFLINE=1 PYTHONPATH=.:$$PYTHONPATH $(PYTHON) -m pytest -q --noconftest -m "" -k "$(DEVICE) and not pretrained" \
		tests/test_fast_path.py tests/test_top_layers.py tests/test_devices.py tests/test_two_workers.py
	HF_HUB_OFFLINE=1 $(PYTHON) benchmarks/train_speed.py --offline $(ARGS)
	HF_HUB_OFFLINE=1 $(PYTHON) benchmarks/repair_speed.py --offline $(ARGS)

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
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[dev]'
	touch $@
