// Package powertools_test shares one table between this library and Powertools:
// the real package for TypeScript, and recorded items and requests for Python.
package powertools_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambda/messages"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/stretchr/testify/assert"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

const functionName = "fn"

type servers struct{ dynamoDB, peer string }

// shared starts dynalite and peer.mjs once. They end with the test binary.
var shared = sync.OnceValues(func() (servers, error) {
	ctx := context.Background()
	if _, err := os.Stat("../node_modules/@aws-lambda-powertools/idempotency"); err != nil {
		return servers{}, fmt.Errorf("%w: Powertools (run `npm ci` in e2e)", rig.ErrMissingTool)
	}
	dynalite, err := rig.StartDynalite(ctx)
	if err != nil {
		return servers{}, err
	}
	dynamoDB := rig.StartProxy(dynalite.URL, &rig.ProxyOptions{RefusedItems: true}).URL
	cmd := exec.Command("node", "peer.mjs")
	cmd.Env = append(rig.Env(dynamoDB), "AWS_LAMBDA_FUNCTION_NAME="+functionName)
	peer, err := rig.StartProcess(cmd)
	if err != nil {
		return servers{}, err
	}
	printedURL := regexp.MustCompile(`(?m)^(http://127\.0\.0\.1:\d+)\n`)
	if err := peer.Await(ctx, func() bool { return printedURL.MatchString(peer.Output()) }); err != nil {
		return servers{}, err
	}
	return servers{dynamoDB: dynamoDB, peer: printedURL.FindStringSubmatch(peer.Output())[1]}, nil
})

// work is a function's body. It returns JSON, or "" for no value.
type work func(context.Context) (string, error)

func returning(result string) work {
	return func(context.Context) (string, error) { return result, nil }
}

func failing(err error) work {
	return func(context.Context) (string, error) { return "", err }
}

// answer is what an invocation gave: JSON, or the name of an error.
type answer struct{ Result, ErrorType string }

// side invokes one of the two functions, with the given body.
type side func(event string, body work) answer

// migration is one function in both languages, on one table.
type migration struct {
	t       *testing.T
	servers servers
	table   string
	config  idempotency.Config
	options dynamostore.Options
	// remaining is the time that a Powertools invocation has, and so its lease.
	remaining time.Duration
}

func newMigration(t *testing.T, options dynamostore.Options, tableKeys ...string) *migration {
	t.Helper()
	s := rig.Must(shared())(t)
	return &migration{
		t: t, servers: s, options: options, remaining: time.Minute,
		table: rig.Must(rig.CreateTable(t.Context(), s.dynamoDB, tableKeys[0], tableKeys[1:]...))(t),
		config: idempotency.Config{
			Name: functionName, KeyPath: "id", Format: idempotency.PowertoolsTypeScript,
			StoreTimeout: time.Minute, Logger: slog.New(slog.DiscardHandler),
		},
	}
}

func defaultMigration(t *testing.T) *migration {
	t.Helper()
	return newMigration(t, dynamostore.Options{}, "id")
}

func (m *migration) mustNotRun(context.Context) (string, error) {
	m.t.Error("the function ran again")
	return `"again"`, nil
}

// eachWay runs the test with each side as the one that comes first.
func eachWay(t *testing.T, setUp func(*testing.T) *migration, test func(t *testing.T, m *migration, first, second side)) {
	t.Run("Powertools then Go", func(t *testing.T) { m := setUp(t); test(t, m, m.powertools, m.library) })
	t.Run("Go then Powertools", func(t *testing.T) { m := setUp(t); test(t, m, m.library, m.powertools) })
}

func (m *migration) library(event string, body work) answer {
	config := m.config
	config.Store = dynamostore.New(rig.DynamoDB(m.servers.dynamoDB), m.table, &m.options)
	return invoke(lambdacontext.NewContext(m.t.Context(), &lambdacontext.LambdaContext{}), config, event, body)
}

func invoke(ctx context.Context, config idempotency.Config, event string, body work) answer {
	handler := idempotency.MustWrap(func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		result, err := body(ctx)
		if result == "" {
			return nil, err
		}
		return json.RawMessage(result), err
	}, config)
	result, err := handler.Invoke(ctx, []byte(event))
	if replayed, ok := errors.AsType[messages.InvokeResponse_Error](err); ok {
		return answer{ErrorType: replayed.Type}
	} else if err != nil {
		return answer{ErrorType: reflect.Indirect(reflect.ValueOf(err)).Type().Name()}
	}
	return answer{Result: string(result)}
}

// powertools sets Powertools up as docs/reference/powertools.md maps the options.
func (m *migration) powertools(event string, body work) (got answer) {
	worker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := body(r.Context())
		if err != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = io.WriteString(w, result)
	}))
	defer worker.Close()

	o := m.options
	call := map[string]any{
		"store": withoutEmpty(map[string]string{
			"tableName": m.table, "keyAttr": o.KeyAttr, "sortKeyAttr": o.SortKeyAttr, "statusAttr": o.StatusAttr,
			"expiryAttr": o.ExpiryAttr, "inProgressExpiryAttr": o.LeaseAttr, "validationKeyAttr": o.FingerprintAttr, "dataAttr": o.DataAttr,
		}),
		"config": withoutEmpty(map[string]string{"eventKeyJmesPath": m.config.KeyPath, "payloadValidationJmesPath": m.config.FingerprintPath}),
		"event":  event, "remainingMs": m.remaining.Milliseconds(), "work": worker.URL,
	}
	if m.config.Name != functionName {
		call["keyPrefix"] = m.config.Name
	}
	request, _ := json.Marshal(call) // It is strings and a number.
	response, err := http.Post(m.servers.peer, "application/json", bytes.NewReader(request))
	if assert.NoError(m.t, err) {
		defer response.Body.Close()
		assert.NoError(m.t, json.NewDecoder(response.Body).Decode(&got))
	}
	return got
}

func withoutEmpty(options map[string]string) map[string]string {
	for name, value := range options {
		if value == "" {
			delete(options, name)
		}
	}
	return options
}
