# Needs Python 3.11 or later and make, and for the tests Linux, git, Chromium and Firefox.
# All else is fetched into .venv, .tools and node_modules.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
NPM := PATH="$(CURDIR)/.tools/bin:$$PATH" npm
# Packages are compiled on first use. Without the cache, each of the tests' many starts would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test pytest browser lint lint-page demo bench replay replay-faults check-topology check-kueue soak e2e-node e2e-kind generate lock

# TEST_KUBERNETES=1.29 and TEST_HELM=3 choose other versions; TESTS="tests/chart tests/controller" runs only those.
test: lint pytest

# Many tests wait for real timers, so it takes more workers than cores to keep the cores busy.
pytest: $(READY) browser
	$(BIN)/pytest -n 6 --dist loadfile --no-loadscope-reorder $(TESTS)

# As root on Debian, as in a container, it installs Chromium and Firefox; elsewhere it says that they are needed.
browser:
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| { apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium >/dev/null; } \
		|| { echo "The web page's tests need Chromium or Chrome on the PATH." >&2; exit 1; }
	@command -v firefox-esr || command -v firefox \
		|| { apt-get update -qq && apt-get install -y -qq --no-install-recommends firefox-esr >/dev/null; } \
		|| { echo "The web page's tests need Firefox on the PATH." >&2; exit 1; }

lint: $(READY) lint-page
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The page's types are generated from the API's OpenAPI schema, so a change to a reply shows where the page relies on it.
lint-page: node_modules/.installed
	mkdir -p build
	$(BIN)/python -m hack.openapi >build/openapi.json
	$(NPM) exec --no -- openapi-typescript build/openapi.json --default-non-nullable=false --output build/openapi.d.ts
	$(NPM) exec --no -- biome ci --error-on-warnings
	$(NPM) exec --no -- tsc

node_modules/.installed: package-lock.json $(READY)
	$(BIN)/python -m hack.tools node npm
	$(NPM) ci --silent
	touch $@

# ONCE=1 exits after printing. TRACE=folder loads Alibaba's 2023 GPU trace in place of the sample fleet.
demo: $(READY)
	@exec $(BIN)/python -m hack.demo $(if $(ONCE),--once) $(if $(TRACE),--trace "$(TRACE)")

# NODES="500 2000" sets the sizes. PARTS="operator history" chooses among the parts in hack/bench/__main__.py.
bench: $(READY)
	$(BIN)/python -m hack.bench $(NODES) $(addprefix --part=,$(PARTS))

# TRACE=folder, with Alibaba's 2023 GPU trace. STORE=victoria-metrics takes that in place of Prometheus.
replay: $(READY)
	$(BIN)/python -m hack.trace_history "$(TRACE)" $(if $(STORE),--$(STORE))

# TRACE=folder, with StepFun's fault trace of 2024.
replay-faults: $(READY)
	$(BIN)/python -m hack.trace_faults "$(TRACE)" $(if $(STORE),--$(STORE))

# NETWORK=folder, with the network of Alibaba's Lingjun cluster. SEED=number draws other loads and jobs.
check-topology: $(READY)
	$(BIN)/python -m hack.topology.against_brute_force "$(NETWORK)" $(if $(SEED),--seed $(SEED))

# As above, with KUEUE=program, built from Kueue's cmd/kueue, and KUEUE_CRDS=folder, its config/components/crd.
check-kueue: $(READY)
	$(BIN)/python -m hack.topology.against_kueue "$(NETWORK)" "$(KUEUE)" "$(KUEUE_CRDS)" $(if $(SEED),--seed $(SEED))

soak: $(READY)
	$(BIN)/python -m hack.soak $(if $(STEPS),--steps $(STEPS)) $(if $(SEED),--seed $(SEED))

# A real kubelet in QEMU. Needs root on Debian or Ubuntu, and no Docker.
e2e-node: $(READY)
	@$(BIN)/python -m hack.e2e_node

# Needs Docker.
e2e-kind: $(READY)
	$(BIN)/python -m hack.e2e_kind

generate: $(READY)
	$(BIN)/python -m hack.generate

$(READY): requirements-dev.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile -r requirements-dev.lock
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .
	touch $@

COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml

lock: $(READY)
	$(COMPILE) --output-file requirements.lock
	$(COMPILE) --extra dev --constraint requirements.lock --output-file requirements-dev.lock
