PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test quick lint lowest benchmarks reference docs schema rulegraph

run: .venv/.installed
	$(BIN)/cbm-audit run

test: .venv/.installed
	$(BIN)/pytest -n 2 --dist loadgroup

quick: lint
	$(BIN)/pytest -n 2 -m "not slow" --ignore tests/study --ignore tests/vision --ignore tests/locality --ignore tests/test_large_fits.py

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakemake --lint

# The base install at the lowest versions that it allows. Needs uv.
lowest:
	uv venv --clear .venv-lowest
	uv pip install --python .venv-lowest --resolution lowest-direct --only-binary :all: -r pyproject.toml --extra formats 'pytest>=8'
	PYTHONPATH=src .venv-lowest/bin/pytest $(addprefix tests/inputs/test_,tables.py label_forms.py published_tables.py joins.py) \
		tests/auditing/test_audit.py tests/auditing/test_any_model.py

benchmarks: .venv/.installed
	$(BIN)/python -m pip install --quiet -e '.[benchmarks]'
	$(BIN)/python -m benchmarks

# Publishes the tables and figures of the studies that have been run.
reference:
	for study in elements elements_labellers wbcatt birds cifar100 cifar10; do \
		test -f results/$$study/report.html || continue; \
		rm -rf results/reference/$$study && mkdir -p results/reference/$$study/tables && \
		cp results/$$study/tables/*.csv results/reference/$$study/tables && \
		cp -r results/$$study/figures results/reference/$$study; \
	done

docs: .venv/.installed
	$(BIN)/python docs/generate.py

schema: .venv/.installed
	$(BIN)/python -m cbm_audit.study.config.schema > workflow/configs/config.schema.json

# Needs Graphviz.
rulegraph: .venv/.installed
	$(BIN)/snakemake --rulegraph --config study=rulegraph | dot -Tsvg > docs/rulegraph.svg

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@
