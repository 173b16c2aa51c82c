// Package simulation runs the real protocol in virtual time, under faults drawn
// from a seed, and checks each history against docs/reference/guarantee.md. It has only
// tests:
//
//	go -C e2e test ./simulation                                       # 3,000 schedules
//	go -C e2e test ./simulation -v -run Schedules -schedules 100000   # and their counts
//	go -C e2e test ./simulation -v -run Schedules -seed 42            # one, with its trace
//	go -C e2e test ./simulation -v -run Mutations -mutations          # each broken rule is caught
//
// The library runs unchanged, down to dynamostore. DynamoDB with its client, the
// network, the clocks and the wrapped function are simulated. A pause holds a
// process at its store requests and inside its function; its timers fire on time.
package simulation
