# Each target does its own set-up, in .venv.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: quick test lint docs demo e2e monitoring kolla tox older nova-tests benchmarks sample

test: lint docs
	$(BIN)/pytest --numprocesses 2

# These tests need no Nova, and cannot import it here even if it is installed.
QUICK = $(addprefix tests/,model rules engine pci fpga request files inventory text)

quick: .venv/quick.stamp
	TEST_WITHOUT_NOVA=1 $(BIN)/pytest --quiet $(QUICK)

.venv/quick.stamp: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@

lint: .venv/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Sphinx cannot tell when an option has changed, so it starts afresh.
docs: .venv/test.stamp
	$(BIN)/sphinx-build -q -W --keep-going -E docs build/docs

demo: .venv/demo.stamp
	$(BIN)/accel-sched demo

e2e:
	PYTHON=$(PYTHON) e2e/run

PROMETHEUS = build/prometheus

monitoring: .venv/test.stamp $(PROMETHEUS)/usr/bin/promtool
	PATH="$(CURDIR)/$(PROMETHEUS)/usr/bin:$$PATH" $(BIN)/pytest tests/monitoring/with_prometheus.py

$(PROMETHEUS)/usr/bin/promtool:
	tests/monitoring/fetch-prometheus $(PROMETHEUS)

# Kolla installs a plugin beside Nova, under constraints that hold Nova's libraries, with no extra.
KOLLA = build/kolla

kolla: .venv/test.stamp
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python $(KOLLA)
	$(BIN)/uv pip install --quiet --python $(KOLLA) 'nova==34.*'
	$(KOLLA)/bin/pip freeze >$(KOLLA)/constraints.txt
	$(KOLLA)/bin/pip install --quiet --constraint $(KOLLA)/constraints.txt .
	$(KOLLA)/bin/pip freeze --exclude accel-sched | diff $(KOLLA)/constraints.txt -
	INSTALLED=$(CURDIR)/$(KOLLA)/bin/accel-sched $(BIN)/pytest tests/commands/beside_nova.py

# pyenv hides each Python but the selected one, and tox needs 3.9 as well.
PYENV_BINS = $(wildcard $(shell pyenv root 2>/dev/null)/versions/*/bin)
TOX = PATH="$$PATH$$(for bin in $(PYENV_BINS); do printf :%s $$bin; done)" $(BIN)/tox

# Every environment of tox.ini, or those that NOVA names: NOVA=nova27,lower-bounds
tox: .venv/test.stamp
	$(TOX) run $(if $(NOVA),-e $(NOVA))

# On the oldest Nova, CI has time only for the tests that lean most on Nova's own code. Nova 32 is
# the one release that minds the order in which a command imports it.
SEAMS = $(addprefix tests/nova/test_,$(addsuffix .py,seam loading never_worse conductor validators \
	other_filters shadow server_groups tracker device_spec command_line cells reading)) \
	$(addprefix tests/commands/test_,$(addsuffix .py,aliases query servers boot_flags))

older: .venv/test.stamp
	$(TOX) run -e lower-bounds
	$(TOX) run -e nova27 -- $(SEAMS)
	$(TOX) run -e nova32 -- tests/nova/test_command_line.py

nova-tests: .venv/test.stamp
	$(TOX) run -e nova34-functional -- $(ARGS)

# Stock Nova breaks ties between hosts by the order of a set.
benchmarks: export PYTHONHASHSEED = 0
benchmarks: .venv/test.stamp
	for name in reprogramming latency gpu_latency tracker_latency pool_latency commands racing overlap recording misspelling scarcity memory; do $(BIN)/python -m benchmarks.$$name || exit; done

sample: .venv/demo.stamp
	$(BIN)/oslo-config-generator --namespace accel_sched --output-file etc/accel_sched.conf.sample

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.stamp: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[sandbox]'
	touch $@

# tox needs uv anyway, and it installs all this far sooner than pip.
.venv/test.stamp: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python tox-uv \
		--editable '.[client,docs,exporter,lint,report,sandbox,test]'
	touch $@
