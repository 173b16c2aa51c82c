package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// maxListed is how many violations an error spells out.
const maxListed = 20

// ledger is what the database holds after a run.
type ledger struct {
	rows map[int][]int64 // by message
	// balance is that of all accounts, to which each message adds its number.
	balance int
}

func readLedger(ctx context.Context, pool *pgxpool.Pool) (l ledger, err error) {
	l.rows = map[int][]int64{}
	var message int
	var id int64
	rows, _ := pool.Query(ctx, "SELECT message, id FROM ledger")
	if _, err := pgx.ForEachRow(rows, []any{&message, &id}, func() error {
		l.rows[message] = append(l.rows[message], id)
		return nil
	}); err != nil {
		return l, err
	}
	err = pool.QueryRow(ctx, "SELECT sum(balance) FROM accounts").Scan(&l.balance)
	return l, err
}

// judge compares the ledger with what the deliveries of each message were told.
func (l ledger) judge(out io.Writer, answers [][]int64) error {
	var violations []error
	once, due := 0, 0
	for message, told := range answers {
		due += message
		switch rows := l.rows[message]; {
		case len(rows) != 1:
			violations = append(violations, fmt.Errorf("message %d has %d rows", message, len(rows)))
		case !slices.Equal(told, slices.Repeat(rows, copies)):
			violations = append(violations, fmt.Errorf("message %d has row %d, and its deliveries were told %v", message, rows[0], told))
		default:
			once++
		}
	}
	if l.balance != due {
		violations = append(violations, fmt.Errorf("the accounts hold %d, and should hold %d", l.balance, due))
	}
	fmt.Fprintf(out, "\n%d of %d messages have exactly one ledger row\n%d violations\n", once, len(answers), len(violations))
	return errors.Join(violations[:min(len(violations), maxListed)]...)
}
