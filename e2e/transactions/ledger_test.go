package transactions_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

const (
	put    = "PutItem"
	commit = "TransactWriteItems"
	charge = "POST /charges"
	lookUp = "GET /charges"
)

// story is one path of examples/ledger.
type story struct {
	name      string
	card      string
	earlier   fault // what befell an earlier attempt at its charge, if there was one
	conflicts bool
	steps     []string
}

func TestAFaultAtAnyStepLeavesOneChargeAndOneEntry(t *testing.T) {
	binary := rig.Must(rig.Build(t.Context(), "examples/ledger"))(t)
	onEachEmulator(t, func(t *testing.T, endpoint string) {
		for _, story := range []story{
			{name: "paid", card: "tok_visa", steps: []string{put, commit, charge, commit}},
			{name: "declined", card: provider.DeclinedCard, steps: []string{put, commit, charge, commit}},
			{name: "in conflicts", card: "tok_visa", conflicts: true, steps: []string{put, put, commit, commit, charge, commit, commit}},
			{name: "recovering a charge", card: "tok_visa", earlier: killAfter, steps: []string{put, put, lookUp, commit}},
			{name: "recovering a decline", card: provider.DeclinedCard, earlier: killAfter, steps: []string{put, put, lookUp, commit}},
			{name: "recovering before the charge", card: "tok_visa", earlier: killBefore, steps: []string{put, put, lookUp, charge, commit}},
		} {
			t.Run(story.name, func(t *testing.T) {
				s := newShop(t, endpoint, binary, story)
				require.Equal(t, story.steps, s.try(0, ""), "the steps without a fault")
				for i := range story.steps {
					for _, fault := range []fault{killBefore, killAfter, loseReply} {
						require.Equal(t, story.steps[:i+1], s.try(i+1, fault)[:i+1], "the fault met its step")
					}
				}
			})
		}
	})
}

// shop runs the real binary of examples/ledger behind a gate.
type shop struct {
	story
	t               *testing.T
	client          *dynamodb.Client
	records, ledger string
	proxy           *rig.Proxy
	gate            gate
	function        rig.Function
	worker          *rig.Worker // nil after a kill

	trials   int
	provider *provider.Fake // new for each trial; guarded by the gate
}

func newShop(t *testing.T, endpoint, binary string, story story) *shop {
	s := &shop{
		story: story, t: t, client: rig.DynamoDB(endpoint),
		records: rig.Must(rig.CreateTable(t.Context(), endpoint, "id"))(t),
		ledger:  rig.Must(rig.CreateTable(t.Context(), endpoint, "userId", "entry"))(t),
		proxy:   rig.StartProxy(endpoint, &rig.ProxyOptions{RefusedItems: true}),
	}
	t.Cleanup(s.proxy.Close)
	if story.conflicts {
		s.proxy.SetRule(eachWriteOnce(rig.Conflict))
	}
	toStore := httputil.NewSingleHostReverseProxy(rig.Must(url.Parse(s.proxy.URL))(t))
	providerURL := s.gate.before(t, func(w http.ResponseWriter, r *http.Request) { s.provider.ServeHTTP(w, r) })
	s.function = rig.Function{
		Binary: binary, Endpoint: s.gate.before(t, toStore.ServeHTTP),
		Env: []string{"IDEMPOTENCY_TABLE=" + s.records, "LEDGER_TABLE=" + s.ledger, "PROVIDER_URL=" + providerURL},
	}
	return s
}

// try makes a new user's payment meet the fault, retries it, and checks what is
// left. It returns the steps of the invocation that met the fault.
func (s *shop) try(step int, fault fault) []string {
	s.trials++
	s.gate.mu.Lock()
	s.provider = new(provider.Fake)
	s.gate.mu.Unlock()
	if s.earlier != "" {
		_, steps := s.invoke(3, s.earlier)
		require.Equal(s.t, []string{put, commit, charge}, steps)
	}

	answer, steps := s.invoke(step, fault)
	retry, _ := s.invoke(0, "")

	trial := fmt.Sprintf("%s step %d of %q", fault, step, steps)
	want := s.expected()
	switch {
	case fault == killBefore, fault == killAfter:
		assert.Equal(s.t, rig.ErrExited.Error(), answer, trial)
	case fault == loseReply && slices.Contains([]string{charge, lookUp}, steps[step-1]):
		assert.Contains(s.t, answer, "EOF", trial)
	default: // The store's lost reply does not reach the caller.
		assert.Equal(s.t, want.answer, answer, trial)
	}
	assert.Equal(s.t, want, s.found(retry), trial)
	return steps
}

func (s *shop) user() string { return fmt.Sprint("u_", s.trials) }

func (s *shop) invoke(step int, fault fault) (answer string, steps []string) {
	if s.worker == nil {
		s.worker = rig.Use(s.function.Start(s.t.Context()))(s.t)
	}
	s.gate.arm(step, fault, s.worker.Kill)
	result, err := s.worker.Invoke(s.t.Context(),
		fmt.Appendf(nil, `{"userId": %q, "paymentId": "p_1", "card": %q, "amount": 2500, "currency": "EUR"}`, s.user(), s.card))
	steps = s.gate.disarm()
	if errors.Is(err, rig.ErrExited) {
		s.worker = nil
		s.endLeases()
	}
	if err != nil {
		return err.Error(), steps
	}
	return string(result), steps
}

// endLeases does to a dead process's lease what waiting would.
func (s *shop) endLeases() {
	store := dynamostore.New(s.client, s.records, nil)
	for page, err := range store.List(s.t.Context(), persistence.Query{}) {
		require.NoError(s.t, err)
		for _, seen := range page.Records {
			lapsed := seen
			lapsed.LeaseEnd = time.Now().Truncate(time.Second)
			require.NoError(s.t, store.Put(s.t.Context(), lapsed, persistence.Condition{Seen: &seen}))
		}
	}
}

// books is all that a payment leaves.
type books struct {
	answer            string
	requests, charges int // at the provider, which would hide a second request from the charges
	ledger            []map[string]string
}

func (s *shop) expected() books {
	entry := map[string]string{"userId": s.user(), "entry": "payment#p_1", "status": "declined", "amount": "2500", "currency": "EUR"}
	if s.card == provider.DeclinedCard {
		return books{"DeclinedError: card declined: insufficient funds", 1, 0, []map[string]string{entry}}
	}
	entry["status"], entry["chargeId"] = "paid", "ch_1"
	balance := map[string]string{"userId": s.user(), "entry": "balance#EUR", "amount": "2500"}
	return books{`{"chargeId":"ch_1","amount":2500,"currency":"EUR"}`, 1, 1, []map[string]string{balance, entry}}
}

func (s *shop) found(answer string) books {
	entries := rig.Must(s.client.Query(s.t.Context(), &dynamodb.QueryInput{
		TableName: &s.ledger, KeyConditionExpression: new("userId = :user"), ConsistentRead: new(true),
		ExpressionAttributeValues: map[string]types.AttributeValue{":user": text(s.user())},
	}))(s.t)
	return books{answer, s.provider.Requests(), len(s.provider.Charges()), plain(entries.Items)}
}
