PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RUNNER := $(BIN)/python -m runner
PYTEST := $(BIN)/python -m pytest
# Two test processes are enough, and many of the tests start further ones.
WORKERS ?= 2
ARGS ?=

.PHONY: install run test test-slow test-gpu gpu-report lint ui demos pictures

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt torch
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q src  # pip leaves that out for an editable install
	$(BIN)/python -m runner.training.precompile
	touch $@

run: install
	$(RUNNER) $(ARGS)

test: install
	$(PYTEST) -n $(WORKERS) -m 'not slow' $(ARGS)

test-slow: install
	$(PYTEST) -n $(WORKERS) --dist worksteal -m slow $(ARGS)

test-gpu: install
	$(PYTEST) -m gpu --require-gpu $(ARGS)

gpu-report: install
	PYTHONPATH=benchmarks:$$PYTHONPATH $(BIN)/python -u -m gpu.report $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

ui: install
	$(RUNNER) ui $(ARGS)

pictures: install
	$(BIN)/python examples/pictures.py docs/images

# Trains the two experts again and records the bundled demonstrations from them.
# New files have new hashes: runs begun on the old ones then resume only from a copy of those.
EXPERT := algo=rl demos.path=null device=cpu determinism=strict tracking.enabled=false
demos: install
	rm -rf outputs/experts
	$(RUNNER) $(EXPERT) env=pendulum learner=sac total_steps=20000 hydra.run.dir=outputs/experts/pendulum
	$(RUNNER) record run=outputs/experts/pendulum episodes=20 out=conf/demos/pendulum.npz overwrite=true
	$(RUNNER) $(EXPERT) env=cartpole learner=ppo hydra.run.dir=outputs/experts/cartpole
	$(RUNNER) record run=outputs/experts/cartpole episodes=8 out=conf/demos/cartpole.npz overwrite=true
