# Each target does its own set-up, in .venv.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: test demo e2e tox benchmarks sample

test: .venv/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

demo: .venv/demo.stamp
	$(BIN)/accel-sched demo

e2e:
	PYTHON=$(PYTHON) e2e/run

# The scheduler's tests on each supported Nova.
NOVA ?= nova31,nova33,nova34
tox: .venv/test.stamp
	$(BIN)/tox -e $(NOVA)

# Stock Nova breaks ties between hosts by the order of a set.
benchmarks: export PYTHONHASHSEED = 0
benchmarks: .venv/test.stamp
	for name in reprogramming latency misspelling scaling scarcity; do $(BIN)/python -m benchmarks.$$name || exit; done

sample: .venv/demo.stamp
	$(BIN)/oslo-config-generator --namespace accel_sched --output-file etc/accel_sched.conf.sample

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.stamp: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[sandbox]'
	touch $@

.venv/test.stamp: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[client,lint,report,sandbox,test]' tox
	touch $@
