# gVisor needs this Go. Any Go from 1.21 on fetches it by itself.
export GOTOOLCHAIN := go1.27.3
export CGO_ENABLED := 0
# With one setting for builds, tests and linters, each package is compiled once.
export GOFLAGS += -trimpath

PREFIX ?= /usr/local
BIN := bin/
DIST ?= dist
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64 sdk
VERSION ?= $(shell git describe --tags --always 2>/dev/null || echo dev)
IMAGE ?= localhost/forkpen:dev
ARCH ?= $(shell go env GOARCH)

MODULE := github.com/forkpen/forkpen
GVISOR = $(shell awk '$$1 == "gvisor.dev/gvisor" {print $$2}' go.mod)
BINARIES := forkpen forkpen-runtime forkpen-guest forkpen-micro
INTERPRETER := internal/build/templates/code-interpreter-v1
SDK := .cache/sdk/node e2e/sdk/node_modules
TOOLS := $(CURDIR)/.cache/tools
# A plain build goes on without the console. Tests and releases do not.
WEB := try
dist image fixtures: WEB := build

.PHONY: all demo install dist image bin/cluster test test-long test-vm test-cluster test-crash test-host test-install test-release test-race soak fuzz fixtures fixtures-long fixtures-vm fixtures-cluster lint lint-go bench generate clean

# A checkpoint records gVisor's version, which a plain build leaves unset.
all:
	@scripts/web.sh $(WEB)
	go build -trimpath -buildvcs=false -o '$(BIN)' \
		-ldflags '-s -w -X $(MODULE)/internal/version.Version=$(VERSION) -X gvisor.dev/gvisor/runsc/version.version=$(GVISOR)' \
		$(addprefix ./cmd/,$(BINARIES))

demo: all
	@scripts/packages.sh run
	bin/forkpen run -- python -c 'import platform; print(6 * 7, "from Python", platform.python_version(), "in a sandbox")'

install: all
	install -D -t '$(DESTDIR)$(PREFIX)/bin' $(addprefix bin/,$(BINARIES))

dist: all $(TOOLS)/cyclonedx-gomod
	@scripts/packages.sh dist
	@scripts/dist.sh '$(VERSION)' '$(DIST)' $(TARGETS)

# Writes the container image to an archive. IMAGE names it, and PUSH=1 also pushes it there.
image:
	GOOS=linux GOARCH=$(ARCH) $(MAKE) all WEB=$(WEB) BIN=bin/linux-$(ARCH)/
	mkdir -p '$(DIST)'
	root=$$(scripts/image-root.sh $(ARCH)) && go run ./deploy/image -root "$$root" -bin bin/linux-$(ARCH) -arch $(ARCH) \
		-name '$(IMAGE)' -o '$(DIST)/forkpen-image_$(ARCH).tar' $(if $(PUSH),-push)

# The tests have no route out, so their templates and their clients are fetched beforehand.
fixtures: all
	@scripts/packages.sh test
	@scripts/fixtures.sh
	@scripts/sdk.sh
	@scripts/postgres.sh
	@scripts/s3.sh
	@scripts/typescript.sh build
	@scripts/python.sh build

fixtures-long: fixtures
	@scripts/fixtures.sh long
	@scripts/temporal.sh

fixtures-vm: fixtures
	@scripts/packages.sh vm
	@scripts/fixtures.sh vm

fixtures-cluster: fixtures
	@scripts/cluster.sh
	@scripts/image-root.sh $(ARCH) >/dev/null

# Packages are compiled side by side, and tested one at a time. `make lint` has vet.
test: fixtures
	go test -vet=off -exec true ./... >/dev/null
	FORKPEN_TEST_READY=1 go test -vet=off -count=1 -p 1 -timeout 55m -short ./...

# The same, with the slowest too.
test-long: fixtures-long
	FORKPEN_TEST_READY=1 go test -vet=off -count=1 -p 1 -timeout 90m ./...

# Runs the driver's suite, E2B's clients and the tests of VMs, all in emulated VMs. Those that need KVM skip without it. VM=PATTERN picks tests.
test-vm: fixtures-vm
	FORKPEN_TEST_READY=1 go test -vet=off -count=1 -p 1 -short -timeout 60m -v ./internal/driver/qemu ./e2e -run '$(or $(VM),Conformance|TestVM|TestDocker|TestE2B|TestAcknowledgedUploads|TestFilledTmp|TestIdleSandboxesSleep)' -args -vm

# Runs forkpen on a Kubernetes cluster of its own, as root. CLUSTER='-run NAME' picks tests.
test-cluster: fixtures-cluster
	FORKPEN_TEST_READY=1 go test -vet=off -count=1 -tags cluster -timeout 60m -v ./e2e/cluster $(CLUSTER)

# Holds that cluster for use by hand.
bin/cluster:
	go build -o $@ ./e2e/cluster/hand

# Kills the server at every step of every transition. `make test` picks some of the steps.
test-crash: fixtures
	FORKPEN_TEST_READY=1 go test -vet=off -count=1 -timeout 60m ./e2e -run TestModel -model.stride=1 -model.seed=$(or $(SEED),1)

# SOAK='-seed 2 -lives 500' changes it. It needs root, for a disk that it can fill.
soak: fixtures
	FORKPEN_TEST_READY=1 go test -vet=off -count=1 -tags soak -timeout 0 -v ./e2e/soak $(SOAK)

# Runs a soak, and the tests that RACE picks, on a server that is built with the race detector.
test-race: fixtures
	@scripts/race.sh '$(or $(RACE),.)' $(or $(SOAK),-lives 500)

test-release: fixtures $(TOOLS)/cyclonedx-gomod
	@scripts/packages.sh dist
	scripts/dist.sh 0.0.2 .cache/dist/new linux/amd64

# Installs the package on a Debian under QEMU, and the archive and a clone here. HOST=-short leaves out the slowest parts.
test-host: test-release
	GOOS=windows go vet ./cmd/forkpen ./client
	GOOS=darwin go vet ./cmd/forkpen ./client
	@scripts/packages.sh host
	@scripts/host-image.sh
	scripts/dist.sh 0.0.1 .cache/dist/old linux/amd64
	FORKPEN_TEST_READY=1 go test -vet=off -count=1 -tags host -timeout 60m -v ./e2e/host $(HOST)

# The part of test-host that needs no QEMU.
test-install: test-release
	FORKPEN_TEST_READY=1 go test -vet=off -count=1 -tags host ./e2e/host -run TestInstalls

# `make test` runs only each fuzzer's known cases.
fuzz:
	@scripts/fuzz.sh $(or $(FUZZTIME),20s) $(FUZZ)

lint-go: $(TOOLS)/golangci-lint
	go vet -tags cluster,host,soak ./...
	$(TOOLS)/golangci-lint run
	cd examples/temporal && go vet ./... && $(TOOLS)/golangci-lint run

lint: lint-go
	@scripts/packages.sh lint
	shellcheck .ci/run scripts/*.sh e2e/testdata/*.sh deploy/debian/p* $(INTERPRETER)/forkpen-interpreter $(INTERPRETER)/*/*.sh internal/build/templates/*/bin/*
	find examples internal/harbor -name '*.sh' -exec shellcheck {} +
	@scripts/sdk.sh
	$(SDK)/eslint/bin/eslint.js --config e2e/sdk/eslint.config.js e2e/sdk $(INTERPRETER) internal/engine
	$(SDK)/typescript/bin/tsc --project e2e/sdk
	PATH="$$(scripts/conda.sh python ruff mypy):$$PATH" && ruff check --no-cache examples $(INTERPRETER) internal/engine && mypy examples $(INTERPRETER) internal/engine
	"$$(scripts/conda.sh actionlint actionlint)/actionlint" examples/github-actions/*.yml
	scripts/typescript.sh lint
	scripts/web.sh lint
	scripts/python.sh lint

bench: fixtures $(if $(BENCH),,fixtures-long) $(if $(BENCH),$(if $(findstring vm,$(BENCH)),fixtures-vm),fixtures-vm)
	@scripts/packages.sh bench
	FORKPEN_TEST_READY=1 go run ./bench $(BENCH)

generate: $(TOOLS)/buf $(TOOLS)/protoc-gen-go $(TOOLS)/protoc-gen-connect-go
	$(TOOLS)/buf lint
	PATH='$(TOOLS)':"$$PATH" $(TOOLS)/buf generate
	scripts/typescript.sh generate
	scripts/python.sh generate

$(TOOLS)/golangci-lint:
	GOBIN='$(TOOLS)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
$(TOOLS)/cyclonedx-gomod: # its own hash goes into what it writes
	GOBIN='$(TOOLS)' go install -trimpath github.com/CycloneDX/cyclonedx-gomod/cmd/cyclonedx-gomod@v1.10.0
$(TOOLS)/buf:
	GOBIN='$(TOOLS)' go install github.com/bufbuild/buf/cmd/buf@v1.75.0
$(TOOLS)/protoc-gen-go:
	GOBIN='$(TOOLS)' go install google.golang.org/protobuf/cmd/protoc-gen-go
$(TOOLS)/protoc-gen-connect-go:
	GOBIN='$(TOOLS)' go install connectrpc.com/connect/cmd/protoc-gen-connect-go

clean:
	rm -rf bin dist .cache sdk/typescript/dist sdk/typescript/build internal/api/console/built/*
