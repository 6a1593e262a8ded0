PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: demo test lint install

# A sweep on the packaged example, then the best tagger on text that it has not seen.
demo: $(INSTALLED)
	$(BIN)/python experiments/sweep.py -o demo
	$(BIN)/python experiments/new_entities.py demo/best weaktag/example/new.txt weaktag/example/terms.tsv

# Two processes of one thread each: one has the tests that share a Ray cluster.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadgroup

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(INSTALLED)

# The file pins every package, so pip has nothing to resolve.
$(INSTALLED): requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-deps $(PIP_FLAGS) -r requirements-dev.txt -e .
	$(BIN)/python -m pip check
	touch $@
