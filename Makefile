PYTHON ?= python3
BIN := .venv/bin
STUBS := clients
PROTOC = $(BIN)/python -m grpc_tools.protoc -I protos \
	--plugin=protoc-gen-mypy=$(BIN)/protoc-gen-mypy --plugin=protoc-gen-mypy_grpc=$(BIN)/protoc-gen-mypy_grpc \
	--python_out=$(STUBS) --grpc_python_out=$(STUBS) --mypy_out=quiet:$(STUBS) --mypy_grpc_out=quiet:$(STUBS)

# Tests find their programs on the PATH. Debian keeps PostgreSQL's and mosquitto off it; missing ones go to
# .programs.
POSTGRESQL := $(lastword $(wildcard /usr/lib/postgresql/*/bin))
export PATH := $(PATH)$(POSTGRESQL:%=:%):/usr/sbin:$(CURDIR)/.programs/conda/bin

export ORT_DISABLE_TELEMETRY := 1

.PHONY: run test test-long test-cluster lint stubs bench

# RECORDING and GALLERY reach the shell as environment variables, so any path stays a path.
run: .venv/all.installed
	@mkdir -p out
ifdef RECORDING
	$(BIN)/whowhere replay "$$RECORDING" $(if $(GALLERY),--gallery "$$GALLERY") \
		--narrate --out out/people.jsonl --video out/people.mp4
else
	$(BIN)/whowhere demo --out out/demo.jsonl --video out/demo.mp4
endif

test: .venv/dev.installed
	tests/provide conda initdb=postgresql
	$(BIN)/whowhere models fetch
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# These tests train networks, which needs torch, and install the package into new environments.
test-long: .venv/long.installed .programs/humble/bin/python
	tests/provide debian mosquitto=mosquitto
	tests/provide conda initdb=postgresql
	$(BIN)/whowhere models fetch
	$(BIN)/mypy services/whowhere_training
	$(BIN)/pytest --numprocesses 2 --dist loadfile tests/long

# Some of the manual's commands train networks too.
test-cluster: .venv/long.installed
	tests/provide debian chromium=chromium promtool=prometheus ip=iproute2 bwrap=bubblewrap openssl=openssl
	tests/provide conda initdb=postgresql grpcurl=grpcurl etcd=etcd kustomize=kustomize traefik=traefik \
		kube-apiserver=kubernetes-server kubectl=kubernetes-client docker-compose=docker-compose
	$(BIN)/whowhere models fetch
	PATH="$(CURDIR)/$(BIN):$$PATH" tests/cluster/run

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/buf lint protos
	$(BIN)/buf format --diff --exit-code protos

stubs: .venv/dev.installed
	$(PROTOC) protos/whowhere/v1/*.proto

bench: .venv/dev.installed .venv-peers/installed
	tests/provide debian mosquitto=mosquitto
	tests/provide conda initdb=postgresql
	$(BIN)/whowhere models fetch
	$(BIN)/python benchmarks/run.py

# This is the release of Python that ROS 2 Humble has.
.programs/humble/bin/python:
	micromamba create --quiet --yes --prefix $(CURDIR)/.programs/humble --channel conda-forge python=3.10

# The file lists every package. Norfair asks for NumPy 1, so pip would refuse to resolve them together.
.venv-peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --no-deps --requirement $<
	@touch $@

.venv/%.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
