package main

func Example() {
	main()
	// Output:
	// first delivery: 200, replayed: false, charged as ch_1
	// retry: 200, replayed: true, charged as ch_1
	// forgery: 401, replayed: false, {"type":"about:blank","title":"Unauthorized","status":401,"code":"caller_unknown","detail":"The request does not show who sent it."}
}
