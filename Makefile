PYTHON ?= python3
UV_VERSION := 0.13.15

export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)
VENV := .venv/.installed
UV := .tools/bin/uv
PY := .venv/bin/python

.PHONY: help
help: ## List these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 18

.PHONY: demo test quick lint test-e2e bench generate
demo: images ## Run the product on a throwaway cluster; KEEP=1 leaves it running
	@$(PY) -m hack.demo $(if $(KEEP),--keep)
test: lint images ## Every check and test
	$(PY) -m pytest -n 4 --dist loadgroup $(ARGS)
quick: lint ## The checks and the unit tests
	$(PY) -m pytest tests/unit -q -n 2
test-e2e: images ## Only the tests on a cluster
	$(PY) -m pytest tests/e2e -n 4 --dist loadgroup $(ARGS)
bench: tools ## Measure, and rewrite the figures in docs/performance.md; ARGS picks parts
	$(PY) -m benchmarks $(ARGS)
lint: $(VENV)
	ruff check --quiet .
	ruff format --quiet --check .
	mypy
	lint-imports --no-logo
	$(PY) -m learnpolicy_operator.api.generate --check
generate: $(VENV) ## Write the CRDs and docs/reference.md from the models
	$(PY) -m learnpolicy_operator.api.generate

.PHONY: tools images
images: tools
	@$(PY) -m hack.system
	@$(PY) -m hack.images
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
cluster-up: images ## Start a cluster that the tests and the demo reuse
	@$(PY) -m hack.cluster up
cluster-down: $(VENV) ## Take it down
	@$(PY) -m hack.cluster down
install: images ## Build the image from the working tree and install the chart in that cluster
	@$(PY) -m hack.cluster install
