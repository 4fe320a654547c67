# Each target sets up what it needs. They ask only for make and Python 3.11 or later.

PYTHON ?= python3
# The folder that holds dbt and dbt-ol. Name another to use an install of your own.
DBT_BIN ?= .venv-dbt/bin
# Likewise for Airflow, with the providers in tests/live/airflow/requirements.txt.
AIRFLOW_BIN ?= .venv-airflow/bin
# And for Dagster, with tests/live/dagster/requirements.txt.
DAGSTER_BIN ?= .venv-dagster/bin
# And for Trino's server with its Java, fakesnow, and moto.
TRINO_PREFIX ?= .venv-trino
FAKESNOW_BIN ?= .venv-fakesnow/bin
MOTO_BIN ?= .venv-moto/bin

# Many tests wait on a server, so more of them than there are cores still helps.
TEST_PROCESSES ?= 4

export DO_NOT_TRACK := 1
export GX_ANALYTICS_ENABLED := false
export PIP_DISABLE_PIP_VERSION_CHECK := 1
# The tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint test-live test-live-airflow test-live-dagster bench chaos fuzz
.PHONY: test-long test-live-warehouses test-lowest test-newest
.NOTPARALLEL:

help:
	@echo "make demo       break a small warehouse; see the one page and the backfill plan"
	@echo "make test       run the tests"
	@echo "make test-long  run a seed of the drills, and a short chaos run"
	@echo "make lint       check style, types and the layering of packages"
	@echo "make test-live  run real dbt, Airflow, Dagster and Trino, and stand-ins for Snowflake and S3"
	@echo "make bench      measure speed and memory, each beside a bare baseline"
	@echo "make chaos      kill servers and workers under load, and check that nothing is lost"
	@echo "make fuzz       fuzz the readers of events and projects, for ten minutes each"

demo: .venv/installed
	@.venv/bin/lineage-sentinel demo

test: .venv/installed-dev .venv-oidc/installed
	.venv/bin/pytest -n $(TEST_PROCESSES) --dist worksteal

test-long: .venv/installed-dev
	.venv/bin/pytest -n 3 --dist worksteal -m long

# With the lowest, or the newest, versions that pyproject.toml allows.
test-lowest: RESOLUTION := lowest-direct
test-newest: RESOLUTION := highest
test-lowest test-newest: .venv-oidc/installed
	"$(PYTHON)" -m venv --clear .venv-$@
	.venv-$@/bin/pip install --quiet uv
	.venv-$@/bin/uv pip install --quiet --python .venv-$@ --resolution $(RESOLUTION) --editable ".[dev]"
	.venv-$@/bin/pytest -n $(TEST_PROCESSES) --dist worksteal

lint: .venv/installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

test-live: test-live-airflow test-live-dagster test-live-warehouses
test-live: .venv/installed-dev $(if $(filter .venv-dbt/bin,$(DBT_BIN)),.venv-dbt/installed)
	DBT_BIN="$(DBT_BIN)" .venv/bin/pytest -n 2 -m live -k "not airflow and not dagster and not ($(WAREHOUSES))"

# In one process, so that Airflow starts once.
test-live-airflow: .venv/installed-dev $(if $(filter .venv-airflow/bin,$(AIRFLOW_BIN)),.venv-airflow/installed)
	AIRFLOW_BIN="$(AIRFLOW_BIN)" .venv/bin/pytest -m live -k airflow

test-live-dagster: .venv/installed-dev $(if $(filter .venv-dagster/bin,$(DAGSTER_BIN)),.venv-dagster/installed)
	DAGSTER_BIN="$(DAGSTER_BIN)" .venv/bin/pytest -m live -k dagster

WAREHOUSES := trino or snowflake or test_s3
test-live-warehouses: .venv/installed-dev $(if $(filter .venv-trino,$(TRINO_PREFIX)),.venv-trino/installed)
test-live-warehouses: $(if $(filter .venv-fakesnow/bin,$(FAKESNOW_BIN)),.venv-fakesnow/installed)
test-live-warehouses: $(if $(filter .venv-moto/bin,$(MOTO_BIN)),.venv-moto/installed)
	TRINO_PREFIX="$(TRINO_PREFIX)" FAKESNOW_BIN="$(FAKESNOW_BIN)" MOTO_BIN="$(MOTO_BIN)" \
	  .venv/bin/pytest -m live -k "$(WAREHOUSES)"

bench: .venv/installed-dev
	.venv/bin/python -m benchmarks

chaos: .venv/installed-dev
	.venv/bin/python -m tests.chaos.run

fuzz: .venv/installed-dev
	.venv/bin/pip install --quiet --constraint constraints.txt atheris
	.venv/bin/python -m tests.fuzz.run events
	.venv/bin/python -m tests.fuzz.run projects

.venv/installed: pyproject.toml constraints.txt | .venv/bin/pip
	@echo "Installing Lineage Sentinel in .venv. The first time takes a minute or two."
	.venv/bin/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | .venv/bin/pip
	@echo "Installing Lineage Sentinel and its test tools in .venv."
	.venv/bin/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch .venv/installed $@

.venv-dbt/installed: tests/live/requirements.txt | .venv-dbt/bin/pip
	@echo "Installing dbt in .venv-dbt."
	.venv-dbt/bin/pip install --quiet --requirement $<
	@touch $@

.venv-airflow/installed: tests/live/airflow/requirements.txt | .venv-airflow/bin/pip
	@echo "Installing Airflow in .venv-airflow."
	.venv-airflow/bin/pip install --quiet --requirement $<
	@touch $@

.venv-dagster/installed: tests/live/dagster/requirements.txt | .venv-dagster/bin/pip
	@echo "Installing Dagster in .venv-dagster."
	.venv-dagster/bin/pip install --quiet --requirement $<
	@touch $@

.venv-fakesnow/installed: tests/live/snowflake/requirements.txt | .venv-fakesnow/bin/pip
	.venv-fakesnow/bin/pip install --quiet --requirement $<
	@touch $@

.venv-moto/installed: tests/live/s3/requirements.txt | .venv-moto/bin/pip
	.venv-moto/bin/pip install --quiet --requirement $<
	@touch $@

.venv-oidc/installed: tests/web/provider/requirements.txt | .venv-oidc/bin/pip
	.venv-oidc/bin/pip install --quiet --requirement $<
	@touch $@

.venv-trino/installed:
	@echo "Installing Trino from conda-forge in .venv-trino, with micromamba."
	micromamba create --yes --quiet --prefix "$(CURDIR)/.venv-trino" --channel conda-forge trino-server=434
	@touch $@

# Waiting for pip, not for the folder, means that a half-made environment is made again.
.venv/bin/pip .venv-dbt/bin/pip .venv-airflow/bin/pip .venv-dagster/bin/pip \
.venv-fakesnow/bin/pip .venv-moto/bin/pip .venv-oidc/bin/pip:
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	  echo "Lineage Sentinel needs Python 3.11 or later. $(PYTHON) is" \
	    "$$("$(PYTHON)" --version 2>&1 | grep '^Python' || echo 'not installed')."; \
	  echo "Name a newer one, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; \
	  exit 1; } >&2
	"$(PYTHON)" -m venv $(@:/bin/pip=)
