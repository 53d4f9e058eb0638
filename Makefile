PYTHON ?= python3
BIN := .venv/bin
# By default xdist starts with the files that have most tests, which leaves the slowest for last.
IN_PARALLEL := -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-slow test-gpu bench check

demo: .venv/installed
	$(BIN)/vcl run quickstart

test: .venv/installed-dev
	$(BIN)/pytest $(IN_PARALLEL)

test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow $(IN_PARALLEL) --timeout 1800

# It installs nothing, since a GPU's machine often has its own torch and no network.
test-gpu:
	HF_HUB_OFFLINE=1 $(or $(wildcard $(BIN)/python),$(PYTHON)) -m pytest -m gpu -s \
		$(shell grep -rl 'mark.gpu' tests --include='test_*.py')

bench: .venv/installed-dev
	$(BIN)/pytest -m benchmark --timeout 3600 -s --show-capture=no -k '$(or $(PART),not whole)' tests/benchmarks

check: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e ".[dev]"
	touch $@ .venv/installed
