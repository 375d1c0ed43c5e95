PYTHON ?= python3
UV_VERSION := 0.13.15

export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)
VENV := .venv/.installed
UV := .tools/bin/uv
PY := .venv/bin/python
# The part of that environment which the demo starts with: the project and PraisonAI.
DEMO_VENV := .venv/.demo

# The pins cover Python 3.11 to 3.14. If $(PYTHON) is another, as macOS's 3.9 is, uv finds or downloads one of those.
SUPPORTED = $(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'
NEEDS_PYTHON = { echo "Install Python 3.11 to 3.14 with its venv module, and name it: make PYTHON=python3.12 $(MAKECMDGOALS)" >&2; exit 1; }
CREATE_VENV = test -x $(PY) || { \
	if $(SUPPORTED); then python=$$($(PYTHON) -c 'import sys; print(sys.executable)'); \
	else echo "$(PYTHON) is not Python 3.11 to 3.14, so uv looks for one, or downloads it into .tools"; python='>=3.11,<3.15'; fi; \
	UV_PYTHON_INSTALL_DIR="$(CURDIR)/.tools/python" $(UV) venv --quiet --clear --python "$$python" .venv; } || $(NEEDS_PYTHON)

.PHONY: help
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "%-18s%s\n", $$1, $$2}' Makefile

.PHONY: demo demo-local test quick lint test-e2e bench generate
demo: $(DEMO_VENV) ## Show the main job here, and then on a throwaway cluster if one can run; KEEP=1 leaves it up
	@$(PY) -m hack.demo $(if $(KEEP),--keep)
demo-local: $(DEMO_VENV) ## Only the part of the demo that needs no cluster
	@$(PY) -m hack.demo --local
test: lint images ## Every check and test that can run here
	$(PY) -m pytest -n 4 --dist loadgroup $(ARGS)
quick: lint ## The checks and the unit tests
	$(PY) -m pytest tests/unit -q -n 2
test-e2e: images ## Only the tests on a cluster
	$(PY) -m pytest tests/e2e -n 4 --dist loadgroup $(ARGS)
bench: tools ## Measure, and rewrite the figures in docs/performance.md; ARGS picks parts
	$(PY) -m benchmarks $(ARGS)
# By their paths, because make 3.81, which macOS has, does not search a PATH that the Makefile sets.
lint: $(VENV)
	.venv/bin/ruff check --quiet .
	.venv/bin/ruff format --quiet --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo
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
	@echo "Installing uv into .tools"
	@$(PYTHON) -m venv --clear .tools/uv || $(NEEDS_PYTHON)
	@.tools/uv/bin/python -m pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)
	@mkdir -p .tools/bin && ln -sf ../uv/bin/uv $@

# The pinned cryptography has no wheel for Intel Macs, and building it needs Rust. There the demo takes the last that has one.
$(DEMO_VENV): requirements/dev.txt pyproject.toml | $(UV)
	@echo "Installing learnpolicy and PraisonAI into .venv"
	@$(CREATE_VENV)
	@sed 's/^cryptography==/cryptography<=/' requirements/dev.txt > .venv/demo-pins.txt
	@$(UV) pip install --quiet --python $(PY) --constraints .venv/demo-pins.txt --only-binary cryptography -e . praisonaiagents fastapi uvicorn
	@touch $@

$(VENV): requirements/dev.txt pyproject.toml | $(UV)
	@echo "Installing learnpolicy and what its tests need into .venv"
	@$(CREATE_VENV)
	@$(UV) pip install --quiet --python $(PY) --compile-bytecode -r requirements/dev.txt -e .
	@touch $@ $(DEMO_VENV)

.PHONY: cluster-up cluster-down install
cluster-up: images ## Start a cluster that the tests and the demo reuse
	@$(PY) -m hack.cluster up
cluster-down: $(VENV) ## Take it down
	@$(PY) -m hack.cluster down
install: images ## Build the image from the working tree and install the chart in that cluster
	@$(PY) -m hack.cluster install
