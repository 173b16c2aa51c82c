// Serve runs the fake payment provider, for trying the examples by hand.
package main

import (
	"flag"
	"log"
	"net/http"

	"github.com/lambdaonce/lambdaonce/examples/provider"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "host:port to listen on")
	flag.Parse()

	fake := new(provider.Fake)
	log.Printf("listening on %s", *address)
	log.Fatal(http.ListenAndServe(*address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fake.ServeHTTP(w, r)
		log.Printf("requests: %d, charges: %d", fake.Requests(), len(fake.Charges()))
	})))
}
