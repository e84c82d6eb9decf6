PYTHON ?= python3
BIN := .venv/bin
PINS := $(wildcard constraints.txt)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check $(addprefix -c ,$(PINS))

# Without cached bytecode, each of the sandbox's many processes compiles the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run check test chaos bench lint browser ssh wheel-check helm-check qemu guest-sandbox guest-docker

run: .venv/.run
	@exec $(BIN)/slipway sandbox $(ARGS)

# For the edit-and-run loop. tests/lanes.py gives the mark `cluster` to every test that needs a sandbox.
check: lint browser ssh
	$(BIN)/pytest -m 'not cluster' $(or $(ARGS),--numprocesses=auto --maxprocesses=4)

test: .venv/.dev browser ssh
	$(BIN)/pytest $(or $(ARGS),--numprocesses=4)

chaos: .venv/.dev
	SLIPWAY_CHAOS_JOBS=200 $(BIN)/pytest --capture=no tests/faults/test_chaos.py

helm-check: .venv/.dev
	$(BIN)/pytest tests/helm/install.py $(ARGS)

bench: .venv/.dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

# In an emulated machine with cgroup v2 and systemd. See docs/contributing.md.
guest-sandbox: .venv/.dev qemu
	$(BIN)/pytest --capture=no --timeout=0 tests/guest/sandbox.py $(ARGS)

guest-docker: .venv/.dev qemu
	$(BIN)/pytest --capture=no --timeout=0 --exitfirst tests/guest/docker.py $(ARGS)

qemu:
	@{ command -v qemu-system-x86_64 && command -v debootstrap && command -v ssh; } >/dev/null \
		|| { apt-get update -qq && apt-get install -qqy --no-install-recommends qemu-system-x86 debootstrap openssh-client; }

lint: .venv/.dev
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/python manage.py makemigrations --check --dry-run

# Trains the example from the wheel, installed outside the checkout. Then installs the client that it packs, alone,
# with the pinned libraries and with the oldest that it allows.
wheel-check: $(BIN)/pip
	set -e; place=$$(mktemp -d); trap 'rm -rf "$$place"' EXIT; \
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir "$$place" .; \
	$(PYTHON) -m venv "$$place/venv"; \
	"$$place/venv/bin/pip" install --quiet -c constraints.txt "$$place"/*.whl; \
	cd "$$place"; SLIPWAY_HOME="$$place/home" venv/bin/slipway sandbox --once --port 0; \
	venv/bin/python -m portal.client.wheel; \
	venv/bin/python -m venv client; \
	client/bin/pip install --quiet -c "$(CURDIR)/constraints.txt" slipway_client-*.whl; \
	client/bin/slipway --version; \
	venv/bin/python -c 'from portal.client import wheel; print(*wheel.REQUIREMENTS, sep="\n")' | sed 's/>=/==/; s/,.*//' >oldest; \
	client/bin/pip install --quiet -r oldest; \
	client/bin/slipway submit --help >/dev/null

# The system's Chromium; else the system's package, as root; else Playwright's own build.
browser: .venv/.dev
	@command -v chromium-headless-shell >/dev/null || command -v chromium >/dev/null || command -v chromium-browser >/dev/null \
		|| { [ "$$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release \
			&& apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
				apt-get install -qqy --no-install-recommends chromium-headless-shell fonts-liberation; } \
		|| $(BIN)/playwright install chromium

# The system's OpenSSH and rsync; else conda-forge's, which tests/openssh.py finds in .venv.
ssh: .venv/.dev
	@{ command -v ssh && command -v rsync; } >/dev/null || [ -x .venv/ssh/bin/rsync ] \
		|| $(BIN)/python -m portal.sandbox.conda $(CURDIR)/.venv/ssh openssh rsync

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Slipway needs Python 3.11 or newer. Name one, as in: make run PYTHON=python3.11")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || $(PYTHON) -c 'import sys; sys.exit("This Python cannot make a virtual environment. On Debian or Ubuntu, run: sudo apt install python%d.%d-venv" % sys.version_info[:2])'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml $(PINS) | $(BIN)/pip
	@echo "Installing Slipway into .venv"
	@$(INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml $(PINS) | $(BIN)/pip
	@echo "Installing Slipway and its development tools into .venv"
	@$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/.run
