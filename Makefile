PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The release that the figures in docs/ were measured with. Any from 2.11 works: make test TORCH=torch==2.11.0
TORCH ?= torch==2.13.0

.PHONY: demo test lint

demo: $(VENV)/.ready
	$(BIN)/python examples/lunar_lander.py

test: $(VENV)/.ready
	$(BIN)/python -m pytest -n auto --maxprocesses 4

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy ding_like
	$(BIN)/lint-imports

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet '$(TORCH)'
	$(BIN)/python -m pip install --quiet --editable '.[dev,atari,envpool,minari,mujoco]'
	touch $@
