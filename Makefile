# `make` and `make test` need only Go. .ci/run installs what the rest needs.

GOLANGCI_LINT ?= golangci-lint
GUESTS := ./pdk/... ./plugins/... ./examples/plugins/...

.PHONY: build test race lint generate bundles clean

build:
	go build -o bin/wfmcp ./cmd/wfmcp

# Tests that need Node or a registry skip unless those are there.
test:
	go test ./...

race:
	go test -race ./...

lint:
	go vet ./...
	GOOS=wasip1 GOARCH=wasm go vet $(GUESTS)
	GOOS=darwin go vet ./...
	GOOS=windows go vet ./...
	$(GOLANGCI_LINT) run ./...
	GOOS=wasip1 GOARCH=wasm $(GOLANGCI_LINT) run $(GUESTS)

# Rebuilds the embedded plugin modules whose sources have changed.
generate:
	go generate ./internal/builtin

clean:
	rm -rf bin dist
