package pgstore

import (
	"context"
	"errors"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
)

var (
	errOwnCommit  = errors.New("pgstore: this transaction commits with the result: remove the call to Commit")
	errOwnEnd     = errors.New("pgstore: this transaction commits with the result, and an error rolls it back: remove the statement that ends it")
	errConcurrent = errors.New("pgstore: the transaction runs one statement at a time: close the rows of the last one first")

	errOwnRollback = errors.New("the function called Rollback and then returned a result: " +
		"remove the call, deferred or not, and return an error to roll back")
	errBusy = errors.New("the function returned while a statement was running or its rows were open: close them first")
)

// ending matches a statement that ends a transaction, or with its group only a savepoint.
var ending = regexp.MustCompile(`(?is)^(?:\s|--[^\n]*\n|/\*[^*]*\*/)*(?:commit|end|abort|rollback(?:\s+(?:work|transaction))?(\s+to)?)\b`)

// gate lets one statement at a time reach a lent connection, under either driver. A
// goroutine that outlives its function, as under http.TimeoutHandler, then cannot race
// with the rollback, nor write in the transaction of the connection's next user.
type gate struct {
	rolledBack atomic.Bool
	pulse      *pulse

	mu           sync.Mutex // guards the rest
	busy, closed bool
}

// enter returns a function that ends the statement, and may be repeated. It refuses to
// end the transaction, after which writes would commit without the result, and again with a retry.
func (g *gate) enter(ctx context.Context, statements ...string) (leave func(), err error) {
	for _, statement := range statements {
		if match := ending.FindStringSubmatch(statement); match != nil && match[1] == "" {
			return nil, errOwnEnd
		}
	}
	if err := g.pulse.pause(ctx); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed || g.rolledBack.Load() {
		err = pgx.ErrTxClosed
	} else if g.busy {
		err = errConcurrent
	}
	if err != nil {
		g.pulse.resume()
		return nil, err
	}
	g.busy = true
	return sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.busy = false
		g.pulse.resume()
	}), nil
}

// shut admits no more statements, and returns why the work may not be committed, or nil.
func (g *gate) shut(ctx context.Context) error {
	g.pulse.stop(ctx)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed = true; g.busy {
		return errBusy
	} else if g.rolledBack.Load() {
		return errOwnRollback
	}
	return nil
}
