package persistence_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func ExampleStore() {
	ctx, store := context.Background(), memstore.New()
	claim := persistence.Record{Key: "charge#1", Status: persistence.InProgress, Revision: "a"}
	fmt.Println("claim:", store.Put(ctx, claim, persistence.Condition{Now: time.Now()}))

	done := persistence.Record{Key: claim.Key, Status: persistence.Completed, Revision: "b", Data: []byte(`"paid"`)}
	fmt.Println("complete:", store.Put(ctx, done, persistence.Condition{Seen: &claim}))

	takeover := persistence.Record{Key: claim.Key, Status: persistence.InProgress, Revision: "c"}
	err := store.Put(ctx, takeover, persistence.Condition{Seen: &claim})
	if refused, ok := errors.AsType[*persistence.RefusedError](err); ok {
		fmt.Println("stale takeover: refused by", string(refused.Stored.Data))
	}
	// Output:
	// claim: <nil>
	// complete: <nil>
	// stale takeover: refused by "paid"
}
