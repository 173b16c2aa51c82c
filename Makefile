# `make test` and `make demo` need only Go. A test that needs another program
# skips without it, or fails if LAMBDAONCE_REQUIRE_TOOLS=1.

GOLANGCI_LINT ?= golangci-lint

export AWS_EC2_METADATA_DISABLED := true

.PHONY: test demo test-race test-local lint

# Go's test cache cannot see the programs that e2e builds, hence -count=1.
test:
	go test ./...
	go -C e2e test -count=1 ./...

demo:
	@go -C e2e run ./demo

# GOFLAGS reaches the example binaries too. The e2e packages left out would
# mostly test the emulators.
test-race:
	go test -race ./...
	GOFLAGS="$(GOFLAGS) -race" go -C e2e test -count=1 ./rig ./invoke

# The tests that use a DynamoDB server, against yours: `docker compose up -d`
# starts DynamoDB Local at the default address.
test-local: export AWS_ENDPOINT_URL_DYNAMODB ?= http://127.0.0.1:8000
test-local:
	go test -count=1 $$(go list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./... | awk '/ .*internal\/dynamotest/ {print $$1}')

lint:
	$(GOLANGCI_LINT) run ./...
	cd e2e && $(GOLANGCI_LINT) run ./...
	go vet ./...
	go -C e2e vet ./...
