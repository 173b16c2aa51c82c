package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence/pgstore"
)

type transfer struct {
	From   string `json:"from"`
	To     string `json:"to"`
	Amount int64  `json:"amount"`
}

type receipt struct {
	ID      int64 `json:"id"`
	Balance int64 `json:"balance"` // what the sender has left
}

var (
	errNoAccount = errors.New("there is no such account")
	errOverdraft = errors.New("the balance does not cover the amount")
)

// post moves the money in the call's own transaction. That commits with the stored
// response, so a crash leaves both or neither.
func post(ctx context.Context, t transfer) (done receipt, err error) {
	tx, err := pgstore.Tx(ctx)
	if err != nil {
		return done, err
	}

	// Locking in one order keeps opposite transfers from deadlocking.
	rows, _ := tx.Query(ctx, "SELECT id FROM accounts WHERE id IN ($1, $2) ORDER BY id FOR UPDATE", t.From, t.To)
	accounts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return done, err
	} else if len(accounts) < 2 {
		return done, idempotency.Final(errNoAccount)
	}

	const add = "UPDATE accounts SET balance = balance + $2 WHERE id = $1 RETURNING balance"
	if err := tx.QueryRow(ctx, add, t.From, -t.Amount).Scan(&done.Balance); err != nil {
		return done, err
	} else if done.Balance < 0 {
		return done, idempotency.Final(errOverdraft) // The debit is rolled back.
	}
	if _, err := tx.Exec(ctx, add, t.To, t.Amount); err != nil {
		return done, err
	}
	err = tx.QueryRow(ctx, "INSERT INTO transfers (from_account, to_account, amount) VALUES ($1, $2, $3) RETURNING id",
		t.From, t.To, t.Amount).Scan(&done.ID)
	return done, err
}
