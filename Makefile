PYTHON ?= python3
UV_VERSION := 0.13.15

export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)
VENV := .venv/.installed
UV := .tools/bin/uv
PY := .venv/bin/python

.PHONY: tools
tools: $(VENV) ## Install the Python environment and the pinned programs into the checkout
	@$(PY) -m hack.tools

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv==$(UV_VERSION)
	mkdir -p .tools/bin && ln -sf ../uv/bin/uv $@

$(VENV): requirements/dev.txt pyproject.toml | $(UV)
	test -x $(PY) || $(UV) venv --quiet --python '>=3.11' .venv
	$(UV) pip install --quiet --python $(PY) --compile-bytecode -r requirements/dev.txt -e .
	touch $@

.PHONY: cluster-up cluster-down install
cluster-up: $(VENV) ## Start a cluster that the tests and the demo reuse
	@$(PY) -m hack.cluster up
cluster-down: $(VENV) ## Take it down
	@$(PY) -m hack.cluster down
install: $(VENV) ## Build the image from the working tree and install the chart in that cluster
	@$(PY) -m hack.cluster install
