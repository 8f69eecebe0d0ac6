PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint lab benchmark

demo: .venv/installed
	$(BIN)/fabricprobe demo --out out/demo

test: .venv/installed
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lab: .venv/installed
	$(BIN)/python -m tests.lab

benchmark: .venv/installed
	$(BIN)/python benchmarks/simulated.py
	$(BIN)/python -m benchmarks.rounds

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
