PYTHON ?= python3
BIN := .venv/bin
INSTALL ?= $(BIN)/python -m pip install
EXPORT := uv export --quiet --no-header --no-annotate --no-emit-project
FRAMEWORKS := tests/clients/frameworks
FRAMEWORKS_INSTALL ?= $(FRAMEWORKS)/.venv/bin/python -m pip install
PORT ?= 8000
SCALE ?= 10
SEED ?= $(shell date +%s)

# The tests start the program many times.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test frameworks knockouts mutants fuzz bench agentdojo docs lint lock

demo: .venv/.demo
	$(BIN)/doorward demo --port $(PORT)

# The tests often wait for a server, so even two cores keep four workers going.
test: .venv/.ready
	$(BIN)/pytest -n 4 --dist worksteal

# The agent frameworks that `make test` runs where they are installed.
frameworks:
	$(PYTHON) -m venv $(FRAMEWORKS)/.venv
	$(FRAMEWORKS_INSTALL) --quiet --no-deps -r $(FRAMEWORKS)/requirements.txt
	cd $(FRAMEWORKS) && npm install --silent --no-audit --no-fund

knockouts: .venv/.ready
	$(BIN)/python tests/knockouts.py

mutants: .venv/.ready
	$(BIN)/python -m tests.mutants

# The whole suite, with more random cases and with the cases that are marked as repeats.
# `make fuzz SCALE=100 SEED=7` sets how many times as many cases it runs, and their seed.
fuzz: .venv/.ready
	FUZZ_SCALE=$(SCALE) FUZZ_SEED=$(SEED) $(BIN)/pytest -n 4 --dist worksteal

bench: .venv/.ready benchmarks/.venv/.ready
	$(BIN)/python -m benchmarks all

agentdojo: .venv/.ready benchmarks/agentdojo/.venv/.ready
	benchmarks/agentdojo/.venv/bin/python -m benchmarks.agentdojo

# Writes docs/reference/ and policies/schemas/ from the code.
docs: .venv/.ready
	$(BIN)/python -m scripts.reference

# deptry finds imports that pyproject.toml does not declare. Tests may import the dev group (DEP004),
# and need not import every dependency (DEP002).
lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry gateway tools redaction
	$(BIN)/deptry tests --ignore DEP002,DEP004

# Needs uv. Run it after changing the dependencies in pyproject.toml.
lock:
	$(EXPORT) --output-file requirements.lock
	$(EXPORT) --no-dev --group demo --output-file requirements-demo.lock

# The demo's packages are a subset of the development ones, so both go in one virtual environment.
.venv/.demo: requirements-demo.lock
	@echo "[1/3] Creating .venv"
	@$(PYTHON) -m venv .venv
	@echo "[2/3] Installing the demo's packages, which is needed only once"
	@$(INSTALL) --no-compile --no-deps --require-hashes -r $<
	@echo "[3/3] Installing Doorward"
	@$(INSTALL) --quiet --no-deps --no-build-isolation --editable .
	@touch $@

.venv/.ready: requirements.lock
	$(PYTHON) -m venv .venv
	$(INSTALL) --quiet --no-deps --require-hashes -r requirements.lock
	$(INSTALL) --quiet --no-deps --no-build-isolation --editable .
	touch $@

benchmarks/.venv/.ready: benchmarks/peers.txt | .venv/.ready
	$(BIN)/python -m venv --clear benchmarks/.venv
	benchmarks/.venv/bin/python -m pip install --quiet --no-deps -r benchmarks/peers.txt
	touch $@

benchmarks/agentdojo/.venv/.ready: benchmarks/agentdojo/requirements.txt | .venv/.ready
	$(BIN)/python -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --no-deps -r $<
	touch $@
