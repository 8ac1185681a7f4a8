# Needs only Python 3.11 or later. uv, which keeps .venv in step with uv.lock, goes into .tools.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --locked --quiet --python $(PYTHON)
# Without cached bytecode, each process that a test or benchmark starts compiles its imports again.
unexport PYTHONDONTWRITEBYTECODE

PYTEST := pytest --numprocesses=auto --dist=worksteal $(ARGS)

.PHONY: demo live test coverage test-lowest test-install lint docs bench

demo: $(UV)
	$(RUN) --extra private --group example python examples/demo.py

live: $(UV)
	$(RUN) --extra serve --extra river python examples/live.py $(if $(PORT),--port $(PORT))

test: $(UV)
	$(RUN) --all-extras --group test $(PYTEST)

coverage: $(UV)
	$(RUN) --all-extras --group test $(PYTEST) --cov --cov-report=term --cov-report=html

# This has an environment and compiled code of its own, so it leaves those of `make test` alone.
test-lowest: $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) .lowest
	$(UV) pip install --quiet --python .lowest --resolution lowest-direct \
		--all-extras --requirements pyproject.toml --group test --editable .
	NUMBA_CACHE_DIR=$(CURDIR)/.lowest/compiled .lowest/bin/$(PYTEST)

test-install: $(UV)
	$(RUN) --no-project python tests/installed/check_installs.py $(UV) $(ONLY)

lint: $(UV)
	$(RUN) --all-extras --group lint ruff check .
	$(RUN) --all-extras --group lint ruff format --check .
	$(RUN) --all-extras --group lint mypy
	$(RUN) --all-extras --group lint lint-imports

docs: $(UV)
	NO_MKDOCS_2_WARNING=1 $(RUN) --all-extras --group docs mkdocs build --strict

bench: $(UV)
	$(RUN) --all-extras --group test --group bench python -m benchmarks $(ONLY)

# Some systems have Python without venv's pip, and some without a pip of their own.
$(UV):
	($(PYTHON) -m venv .tools && .tools/bin/python -m pip install --quiet uv) \
		|| (rm -rf .tools && $(PYTHON) -m pip install --quiet --target .tools uv)
