package main

func Example() {
	main()
	// Output:
	// idempotency.calls{idempotency.name=charge,idempotency.outcome=completed,idempotency.takeover=false} 1
	// idempotency.calls{idempotency.name=charge,idempotency.outcome=mismatch,idempotency.takeover=false} 1
	// idempotency.calls{idempotency.name=charge,idempotency.outcome=replayed,idempotency.takeover=false} 2
	// idempotency.store.duration{idempotency.name=charge} 4 samples
}
