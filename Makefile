PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EIGENSTREAM_PORT ?= 8000
export EIGENSTREAM_PORT

.PHONY: run test test-long test-peers test-lowest fuzz lint bench docs

run: $(VENV)/.installed sample.csv
	@printf '\nTry these in another terminal, in this folder:\n\n'
	@sed -n '/^curl /{s/:8000/:$(EIGENSTREAM_PORT)/;s/^/  /;p;}' README.md
	@printf '\nThe web page is at http://localhost:$(EIGENSTREAM_PORT)/, and the API is described at /docs\n\n'
	@$(BIN)/eigenstream serve $(ARGS)

# Many tests wait on servers, so they outnumber the cores, and idle BLAS threads must not spin.
test: $(VENV)/.installed-test
	OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest -q -n 4 --dist loadgroup $(ARGS)

test-long: $(VENV)/.installed-test
	$(BIN)/pytest -q -s --long tests/faults tests/service/streams/test_stateful.py $(ARGS)

test-peers: $(VENV)/.installed-test $(VENV)/.installed-bench
	$(BIN)/pytest -q tests/test_peers.py $(ARGS)

# The test extra names no versions, so it is left to the resolver's usual choice.
# scikit-learn 1.6 needs that variable for one of its own checks.
test-lowest: $(VENV)/.installed-test
	$(BIN)/pip install --quiet uv
	$(BIN)/python tests/project/lowest_versions.py > $(VENV)/lowest.txt
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)/lowest
	$(BIN)/uv pip install --quiet --python $(VENV)/lowest -c $(VENV)/lowest.txt -e '.[all,test]'
	SCIPY_ARRAY_API=1 $(VENV)/lowest/bin/pytest -q -n 2 engine tests/engine $(ARGS)

fuzz: $(VENV)/.installed-test $(VENV)/.installed-fuzz
	for parser in csv json parquet arrow npy zarr; do \
	  $(BIN)/python -m tests.faults.fuzzing $$parser -max_total_time=600 $(ARGS) || exit; done

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(VENV)/.installed
	$(BIN)/python docs/make_reference.py > docs/python-reference.md

sample.csv: examples/make_sample.py
	$(PYTHON) $< > $@

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; name one with PYTHON=")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@

.DELETE_ON_ERROR:
