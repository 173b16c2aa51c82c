// Webhook charges an invoice once, however often its event is delivered. It checks a
// Standard Webhooks signature. On Lambda it needs IDEMPOTENCY_TABLE, PROVIDER_URL and
// WEBHOOK_SECRET. Anywhere else it sends itself an event, a retry and a forgery:
//
//	go run ./examples/webhook
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func main() {
	run := showLocally
	if os.Getenv("AWS_LAMBDA_RUNTIME_API") != "" {
		run = serveOnLambda
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func serveOnLambda() error {
	table, providerURL := os.Getenv("IDEMPOTENCY_TABLE"), os.Getenv("PROVIDER_URL")
	if table == "" || providerURL == "" {
		return errors.New("set IDEMPOTENCY_TABLE and PROVIDER_URL")
	}
	signer, err := standardwebhooks.NewWebhook(os.Getenv("WEBHOOK_SECRET"))
	if err != nil {
		return fmt.Errorf("WEBHOOK_SECRET: %w", err)
	}
	store, err := dynamostore.Open(context.Background(), table, nil)
	if err != nil {
		return err
	}
	handler, err := hook{signer, provider.Client{URL: providerURL}}.handler(store)
	if err != nil {
		return err
	}
	lambda.Start(httpkey.Lambda(handler))
	return nil
}

func showLocally() error {
	fake := httptest.NewServer(new(provider.Fake))
	defer fake.Close()
	signer, err := standardwebhooks.NewWebhookRaw([]byte(rand.Text()))
	if err != nil {
		return err
	}
	handler, err := hook{signer, provider.Client{URL: fake.URL}}.handler(memstore.New())
	if err != nil {
		return err
	}

	const event = `{"type":"invoice.due","data":{"card":"tok_visa","amount":4200,"currency":"EUR"}}`
	for i, delivery := range []struct{ name, body string }{
		{"first delivery", event}, {"retry", event}, {"forgery", strings.Replace(event, "4200", "1", 1)},
	} {
		sent := time.Now().Add(time.Duration(i) * time.Second) // Each has a new timestamp and signature.
		signature, err := signer.Sign("msg_1", sent, []byte(event))
		if err != nil {
			return err
		}
		r, w := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(delivery.body)), httptest.NewRecorder()
		r.Header = http.Header{"Webhook-Id": {"msg_1"}, "Webhook-Timestamp": {strconv.FormatInt(sent.Unix(), 10)}, "Webhook-Signature": {signature}}
		handler.ServeHTTP(w, r)
		fmt.Printf("%s: %d, replayed: %t, %s", delivery.name, w.Code, w.Header().Get("Idempotent-Replayed") != "", w.Body)
	}
	return nil
}
