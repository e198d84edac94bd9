PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= .venv-lowest

.PHONY: demo test test-lowest lint

demo: .venv/installed
	$(BIN)/discnn demo

test: .venv/installed-with-extras
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile

# The tests, with each dependency at the lower bound that pyproject.toml first gives it.
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest $(TESTS)

lint: .venv/installed-with-extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/installed-with-extras: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e '.[dev]'
	touch $@ .venv/installed

$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	grep -oE '"[A-Za-z0-9_-]+>=[0-9.]+' $< | tr -d '"' | awk -F '>=' '!seen[$$1]++ { print $$1 "==" $$2 }' > $(@D)/bounds.txt
	$(LOWEST)/bin/pip install -c $(@D)/bounds.txt -e '.[dev]' httpx  # for an older FastAPI's test client
	touch $@
