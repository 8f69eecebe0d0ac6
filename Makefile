PYTHON ?= python3
PYTHONS ?= python3.10 python3.14
BIN := .venv/bin

.PHONY: demo test lint lab docs pythons benchmark

demo: .venv/installed
	$(BIN)/fabricprobe demo --out out/demo

# These measure time, so they run alone. The other labs mostly sleep.
TIMED := tests/lab/test_acceptance.py tests/lab/test_spikes.py

test: .venv/installed
	$(BIN)/pytest -m 'not lab' -n auto --dist loadfile
	$(BIN)/pytest -m lab -n 2 --dist loadfile $(addprefix --ignore=,$(TIMED))
	$(BIN)/pytest -m lab $(TIMED)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lab: .venv/installed
	$(BIN)/python -m tests.lab

docs: .venv/installed
	$(BIN)/python docs/check_list.py > docs/check-list.md

pythons:
	for python in $(PYTHONS); do \
		venv=.lab/$$(basename $$python); $$python -m venv $$venv \
		&& $$venv/bin/pip install --quiet --editable '.[dev]' \
		&& $$venv/bin/pytest -m 'not lab' -n auto --dist loadfile || exit; \
	done

benchmark: .venv/installed
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.timeline
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.transport
	$(BIN)/python -m benchmarks.history
	$(BIN)/python -m benchmarks.report
	$(BIN)/python -m benchmarks.triage_logs
	$(BIN)/python -m benchmarks.rounds
	$(BIN)/python -m benchmarks.diagnose
	$(BIN)/python -m benchmarks.spikes
	$(BIN)/python -m benchmarks.accuracy --first-seed 1000000 --peers 200

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
