BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --durations 25
# uv reads .python-version, and downloads that Python where it is missing.
UV := $(or $(shell command -v uv),.uv/bin/uv)
# The accessibility tests skip where there is no npm to fetch axe-core.
AXE := $(if $(shell command -v npm),tests/web/node_modules)

# The tests start hundreds of processes, each of which would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-vm kernels lint

demo: .venv/core
	$(BIN)/monitor demo

test: kernels $(AXE)
	$(PYTEST) -m 'not slow'

test-slow: kernels $(AXE)
	$(PYTEST) -m slow

# Fills numba's cache, or each test process would compile the same kernels.
kernels: .venv/dev
	$(BIN)/python -c 'from monitor.daemon import warm_up_worker; warm_up_worker()'

test-vm: .venv/core
	UV=$(UV) tests/vm/run.sh

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tests/web/node_modules: tests/web/package.json
	npm install --silent --no-audit --no-package-lock --prefix tests/web
	touch $@

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv

.venv/created: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed .venv
	touch $@

.venv/core: pyproject.toml .venv/created
	$(UV) pip install --quiet --python .venv --editable .
	touch $@

.venv/dev: pyproject.toml .venv/created
	$(UV) pip install --quiet --python .venv --editable '.[dev]'
	touch $@ .venv/core
