PYTHON ?= python$(shell cat .python-version)
OLDER_PYTHON ?= python3.13
BIN := .venv/bin
READY := .venv/ready
# Installs into the environment $(1). UV may name a copy of uv, which is several times as fast as pip.
install = $(if $(UV),$(UV) pip install --python $(1),$(1)/bin/pip install) --quiet
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: report test lint export drift quarto docs test-site preview wheel lab sample reproduce peers bench

report: $(READY)  ## Audit the synthetic catalogue into fairexplain-report/
	$(BIN)/fairexplain audit

$(READY): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(call install,.venv) --constraint constraints.txt --editable ".[dev]"
	touch $@

# Each process keeps to one thread, and keeps the memory that it frees: getting it back from Linux is slow.
TESTING := OMP_NUM_THREADS=1 MALLOC_TRIM_THRESHOLD_=1073741824 MALLOC_MMAP_THRESHOLD_=33554432

test: $(READY)  ## Run every notebook, and pytest
	$(TESTING) $(BIN)/nbdev-test
	$(TESTING) $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/ruff check --select F fairexplain/*.py fairexplain/*/*.py
	$(BIN)/mypy

export: $(READY)  ## Make the package and README.md anew from nbs/
	find fairexplain -name '*.py' ! -path fairexplain/__init__.py -delete
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export
	$(BIN)/python tools/readme.py

drift: export  ## Fail if what is committed differs from what nbs/ exports
	@changed="$$(git status --porcelain -- fairexplain nbs README.md)"; echo "$$changed"; test -z "$$changed"

quarto:  # without it, nbdev would try to install it with sudo
	@command -v quarto >/dev/null || { echo "The site needs Quarto: https://quarto.org/docs/get-started/"; exit 1; }

docs: $(READY) quarto  ## Build the site into _docs/
	$(BIN)/nbdev-docs

test-site: docs  ## Try the site in Chromium
	$(call install,.venv) --constraint constraints.txt playwright
	$(BIN)/pytest tests/site

preview: $(READY) quarto  ## Serve the site, which its search needs, and follow changes to the notebooks
	$(BIN)/nbdev-preview

wheel: $(READY)
	$(BIN)/python -m build --wheel

lab: $(READY)  ## Open the notebooks. Jupyter refuses to run as root, as one is in most containers, unless told
	$(BIN)/pip install --quiet --constraint constraints.txt jupyterlab
	$(BIN)/jupyter lab $$(test "$$(id -u)" = 0 && echo --allow-root) nbs

sample: $(READY)  ## Make the sample report that the site links
	out=$$(mktemp -d) && $(BIN)/fairexplain audit --out $$out && cp $$out/report.html reports/sample/ && rm -r $$out

reproduce: $(READY)  ## Rerun both papers into reports/
	$(BIN)/fairexplain reproduce

peers: .venv-peers/ready

.venv-peers/ready: benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	$(call install,.venv-peers) --requirement $<
	touch $@

# rectools needs an older Python and numpy than the other peers.
.venv-rectools/ready:
	$(OLDER_PYTHON) -m venv .venv-rectools
	.venv-rectools/bin/pip install --quiet rectools==0.19.0 pyarrow==21.0.0
	touch $@

bench: $(READY) peers .venv-rectools/ready  ## Make the pages on speed in reports/
	$(BIN)/python benchmarks/run.py
