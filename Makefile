# Each command sets up what it needs in .venv, at the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
BIN = $(VENV)/bin

.PHONY: demo test test-quick test-oldest test-windows test-arm lint bench bench-peers

demo: $(VENV)/.viz
	$(BIN)/pg-agents train CartPole-v1 --algo ppo --seed 0 --out output/cartpole.zip --force
	$(BIN)/pg-agents evaluate output/cartpole.zip --seed 0
	$(BIN)/pg-agents watch output/cartpole.zip --seed 0 --record output/cartpole.gif

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

# Every package, without the tests that are marked slow.
test-quick: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile -m "not slow"

# The same tests on the oldest Numba, Gymnasium and SB3 that pyproject.toml allows.
test-oldest:
	$(MAKE) test VENV=.venv-oldest CONSTRAINTS=constraints-oldest.txt

# These two run on Linux for x86-64, and need micromamba. TESTS chooses other tests.
ON_BOTH = tests/jit/test_primitives.py tests/storage/test_stored_checkpoints.py \
	tests/test_thread_pool.py

# Windows needs Debian's wine and wine64.
test-windows: TESTS ?= tests/test_files.py tests/cli tests/test_processes.py $(ON_BOTH)
test-windows: .venv-windows/.ready
	tests/platforms/windows.sh -m pytest -q $(TESTS)

# ARM needs Debian's qemu-user and libc6-arm64-cross.
test-arm: TESTS ?= $(ON_BOTH) -k "primitives or PPO or (same_weights and small)"
test-arm: .venv-arm/.ready
	tests/platforms/arm.sh -m pytest -q $(TESTS)

.venv-windows/.ready: pyproject.toml constraints.txt
	tests/platforms/install.sh $(@D) win-64 windows Lib/site-packages --extra dev
	touch $@

.venv-arm/.ready: pyproject.toml constraints.txt
	tests/platforms/install.sh $(@D) linux-aarch64 aarch64-manylinux_2_28 \
		lib/python3.11/site-packages pytest
	touch $@

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Where they are set, these two variables slow the peers' matrix products.
bench: $(VENV)/.dev
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

# The other peers, which `make bench` includes once they are there. PufferLib needs NumPy 1.
bench-peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install -r benchmarks/peers-requirements.txt
	$(PYTHON) -m venv .venv-peers-puffer
	.venv-peers-puffer/bin/python -m pip install torch==2.13.0 "numpy<2" setuptools wheel
	.venv-peers-puffer/bin/python -m pip install --no-build-isolation pufferlib==3.0.0
	.venv-peers-puffer/bin/python -m pip install --no-deps gymnasium==1.4.0

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.viz $(VENV)/.dev: $(VENV)/.%: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(BIN)/python -m pip install -q -c $(CONSTRAINTS) -e ".[$*]"
	touch $@
