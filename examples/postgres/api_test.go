package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/internal/testing/pgtest"
	"github.com/lambdaonce/lambdaonce/persistence/pgstore"
)

type bank struct {
	*testing.T
	db    pgtest.DB
	store *pgstore.Store
	api   http.Handler
}

func newBank(t *testing.T) bank {
	db := pgtest.New(t)
	db.Exec(t, bankSQL)
	store := pgstore.New(db.Admin, &pgstore.Options{Schema: db.Schema})
	require.NoError(t, store.CreateTable(t.Context()))
	api, err := newAPI(store, httpkey.SingleCaller)
	require.NoError(t, err)
	return bank{t, db, store, api}
}

func (b bank) send(key, from, to string, amount int) *httptest.ResponseRecorder {
	body := fmt.Sprintf(`{"from":%q,"to":%q,"amount":%d}`, from, to, amount)
	request, response := httptest.NewRequest(http.MethodPost, "/transfers", strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Idempotency-Key", key)
	b.api.ServeHTTP(response, request)
	return response
}

func (b bank) balances() []int {
	return pgtest.Column[int](b, b.db, "SELECT balance FROM accounts ORDER BY id")
}

func TestARetryGetsTheFirstReceipt(t *testing.T) {
	b := newBank(t)
	for range 2 {
		assert.JSONEq(t, `{"id":1,"balance":5800}`, b.send("k1", "alice", "bob", 4200).Body.String())
	}
	assert.Equal(t, http.StatusUnprocessableEntity, b.send("k1", "alice", "bob", 1).Code)
	assert.Equal(t, http.StatusBadRequest, b.send("k2", "alice", "bob", -1).Code)
	assert.Equal(t, http.StatusPaymentRequired, b.send("k3", "alice", "nobody", 1).Code)
	assert.Equal(t, []int{5800, 4200}, b.balances())
}

func TestAnOverdraftStaysRefused(t *testing.T) {
	b := newBank(t)
	direct := idempotency.MustWrap(post, idempotency.Config{Name: "direct", Store: b.store})
	refused := func() {
		assert.Equal(t, http.StatusPaymentRequired, b.send("k1", "bob", "alice", 100).Code)
		_, err := direct.Call(t.Context(), transfer{"bob", "alice", 100})
		assert.ErrorContains(t, err, errOverdraft.Error())
	}
	refused()
	assert.Equal(t, http.StatusCreated, b.send("k2", "alice", "bob", 500).Code)
	refused()
	assert.Equal(t, []int{9500, 500}, b.balances())
}

func TestConcurrentTransfersSpendTheBalanceOnce(t *testing.T) {
	b := newBank(t)
	var clients sync.WaitGroup
	for i := range 24 {
		clients.Go(func() { b.send(fmt.Sprint(i/2), "alice", "bob", 3000) })
	}
	clients.Wait()
	assert.Equal(t, []int{1000, 9000}, b.balances())
}
