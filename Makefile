# Everything here works with nothing exported. `make help` lists the targets.

export GOTOOLCHAIN := go1.27.3
export CGO_ENABLED := 0
# -trimpath is part of the build cache's key. Giving it to every go command
# lets builds, tests and linters share one compilation of gVisor.
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath

PREFIX ?= /usr/local
FUZZTIME ?= 10s
TAG ?= dev
BENCH ?= .
SEED ?= 1

PROGRAMS := glovebox glovebox-node glovebox-guest glovebox-runsc
# What must compile where Glovebox is only a client.
PORTABLE := ./cmd/glovebox $(wildcard ./client ./egress ./internal/sandbox/fake)

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/glovebox/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

# These suites take turns, because tests of resource limits need the machine's cores to themselves.
ALONE := cluster e2e egress gates
# Only the test binaries run as root, not the compiler.
AS_ROOT := -exec "'$(CURDIR)/scripts/as-root'"
GO_TEST := go test $(AS_ROOT) -count=1 -p 1

.PHONY: build install dist images demo test test-integration soak test-pooled test-microvm test-docker test-kubernetes kubernetes-setup test-setup test-image base-image npm-clients bench bench-kubernetes fuzz lint clean help

build: ## Build the four programs into bin/
	go build -ldflags='-s -w' -o bin/ $(PROGRAMS:%=./cmd/%)

install: build ## Install them in $(DESTDIR)$(PREFIX)/bin
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 $(PROGRAMS:%=bin/%) '$(DESTDIR)$(PREFIX)/bin'

dist: build ## Build the archives and the Debian packages into dist/; PLATFORMS=linux/amd64 picks some
	go run ./deploy/dist -platforms '$(PLATFORMS)'

images: build ## Build the container images into bin/images/; REGISTRY=… TAG=… also pushes them
	go run ./deploy/images -push '$(REGISTRY)' -tag '$(TAG)'

demo: build ## Run a real job in a gVisor sandbox
	examples/demo/run.sh

test: test-setup ## Run the tests, installing what they need (uses sudo)
	$(GO_TEST) -p 4 $$(go list ./... | grep -v /glovebox/test/)
	$(GO_TEST) -p 3 $$(go list ./test/... | grep -vE '/($(subst $() ,|,$(ALONE)))$$')
	$(GO_TEST) $(ALONE:%=./test/%)

# The tests that every driver must pass unchanged. Docker shares the host's kernel, and is excused from gate 8.
CONTRACT := TestEnvironmentContract|TestBackgroundContract|TestWorkspaceContract|TestHomeUserLeadsToTheWorkspace|TestAPooledSandboxIsLikeANewOne
GATES := TestNoCredentialReaches|TestNetworkDenied|TestEgressAllowlisted|TestLimitsEnforced|TestWorkspaceIsolated

test-microvm: GATES := $(GATES)|TestEscapeDenied
# These would take minutes in emulated guests.
test-docker: CONTRACT := $(CONTRACT)|TestLinuxIsTheOracle|TestProcessLifetime|TestStreamsAreBytes|TestDiskQuotas
test-microvm test-docker: test-%: test-setup ## Hold that mechanism to the contract and the gates (uses sudo)
	scripts/need-packages iproute2 qemu-system-x86
	$(GO_TEST) -timeout 30m -run '^($(CONTRACT)|$(GATES))$$' ./test/e2e ./test/gates -mechanism $*
	$(GO_TEST) -timeout 30m -p 2 -tags integration ./test/$* ./test/mechanisms -mechanism $*

# The faults that users report of sandboxes, as far as a node shows them. A server's tests all have its pool.
FAULTS := TestLinuxIsTheOracle|TestASandboxSeesItsOwnSizeAndTheHostsClock|TestAnImageBringsItsPathAndGetsAHome|TestTheSyscallFilterFollowsThePolicy
FAULTS := $(FAULTS)|TestProcessLifetime|TestStreamsAreBytes|TestWhatIsMissingIsNamed|TestFiles|TestMemoryHitsTheRightThing|TestDiskQuotas|TestADeadRuntimeIsNotAFailedCommand

test-pooled: test-setup ## Run the gates and the tests of common faults on sandboxes that waited in the pool (uses sudo)
	$(GO_TEST) -run '^($(FAULTS)|$(GATES)|TestEscapeDenied|TestNoOrphans)$$' ./test/e2e ./test/gates -pooled
	$(GO_TEST) ./test/egress -pooled

test-kubernetes: kubernetes-setup ## Install the chart on two real clusters, and hold it to the same (uses sudo)
	$(GO_TEST) -timeout 45m -tags integration ./test/kubernetes

# The suites run inside the clusters' networks, which can't reach a module proxy.
kubernetes-setup: test-setup images
	scripts/need-packages iproute2
	go test -c -tags integration -o bin/tests/ ./test/e2e ./test/gates ./test/kubernetes/installed

test-integration: test-setup test-pooled test-microvm test-docker test-kubernetes ## Run those, and the other slow tests (uses sudo)
	scripts/need-packages systemd
	$(GO_TEST) -tags integration -timeout 30m ./test/integration/... ./test/rig/vm/... ./test/packages
	$(GO_TEST) -tags integration -timeout 30m ./test/soak

soak: test-setup ## Run 10,000 commands in 1,000 sandboxes, through kills and outages; SEED=… picks them (uses sudo)
	$(GO_TEST) -tags integration -timeout 60m -v ./test/soak -sandboxes 1000 -faults 3 -seed $(SEED)

# The test images are built while Go compiles. Their own tests are what build them.
test-setup:
	scripts/need-packages ca-certificates chromium curl e2fsprogs fonts-dejavu-core fonts-liberation gcc git jq libc6-dev mmdebstrap postgresql python3
	$(MAKE) --no-print-directory -j3 build test-image base-image npm-clients

test-image:
	go test $(AS_ROOT) -count=1 -run '^TestImage' ./test/rig/testimage

# Without micromamba, only the tests that need these two should fail.
base-image:
	-go test $(AS_ROOT) -count=1 -run '^TestBaseIsBuilt' ./test/rig/testimage

npm-clients:
	-go test $(AS_ROOT) -count=1 ./test/rig/mcpclient ./test/rig/e2bsdk

bench: build ## Measure time and memory, beside gVisor, bwrap, Docker and git (uses sudo)
	scripts/need-packages bubblewrap e2fsprogs git postgresql python3
	$(GO_TEST) -timeout 45m -v -run '^$$' -bench '$(BENCH)' -benchtime 1x ./bench

bench-kubernetes: kubernetes-setup ## Measure a create and a command, beside a bare pod and kubectl exec (uses sudo)
	$(GO_TEST) -timeout 45m -tags integration -v -run '^$$' -bench . -benchtime 1x ./test/kubernetes

fuzz: ## Run each fuzz target for FUZZTIME
	scripts/fuzz $(FUZZTIME)

lint: $(GOLANGCI_LINT) ## Check the code, the scripts, go.mod and portability
	scripts/need-packages git mypy shellcheck
	go vet -tags integration ./...
	$(GOLANGCI_LINT) run
	scripts/lint-shell
	scripts/lint-console
	git ls-files -z '*.py' | xargs -0 mypy --strict --cache-dir=/dev/null
	go mod tidy -diff
	GOOS=darwin GOARCH=arm64 go build -o /dev/null $(PORTABLE)
	GOOS=windows GOARCH=amd64 go build -o /dev/null $(PORTABLE)

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

clean: ## Remove bin/ and dist/
	rm -rf bin dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z -]+:.*## / { sub(/:.*/, "", $$1); printf "%-25s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
