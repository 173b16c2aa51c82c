package httpkey_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func TestWithCurl(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil && os.Getenv("LAMBDAONCE_REQUIRE_TOOLS") != "1" {
		t.Skip("curl is not installed")
	}
	var shop orders
	origin := startServer(t, protect(t, httpkey.Config{}, app(func(ctx context.Context, body string) response {
		if body == "flaky" && !idempotency.AttemptFrom(ctx).Uncertain {
			return response{status: http.StatusServiceUnavailable}
		}
		return shop.create(ctx, body)
	})))
	curl := func(account, key, path string, args ...string) response {
		args = append([]string{"-q", "-sSi", "--noproxy", "*", "-H", "X-Account: " + account, "-H", key, origin + path}, args...)
		out, err := exec.CommandContext(t.Context(), "curl", args...).Output()
		require.NoError(t, err)
		got, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(out)), nil)
		require.NoError(t, err)
		defer got.Body.Close()
		got.Header.Del("Date")
		return received(t, got)
	}

	first := curl("alice", "Idempotency-Key: k1", "/orders/1", "-d", `{"a":1,"b":2}`)
	assertReplay(t, first, curl("alice", `idempotency-KEY: "k1"`, "/orders/1", "-d", `{"b": 2, "a": 1}`, "-H", "Transfer-Encoding: chunked"))
	assert.Equal(t, "order 2", curl("bob", "Idempotency-Key: k1", "/orders/1", "-d", `{"a":1,"b":2}`).body)
	assertProblem(t, curl("alice", "Idempotency-Key: k1", "/orders/2", "-d", `{"a":1,"b":2}`), 422, "key_reused")
	assert.Equal(t, 503, curl("alice", "Idempotency-Key: k2", "/orders", "-d", "flaky").status)
	assert.Equal(t, "order 3", curl("alice", "Idempotency-Key: k2", "/orders", "-d", "flaky").body)
	assertReplay(t,
		curl("alice", "Idempotency-Key: k3", "/uploads", "-F", "a=1", "-F", "file=@doc.go"),
		curl("alice", "Idempotency-Key: k3", "/uploads", "-F", "file=@doc.go", "-F", "a=1"))
	assert.Equal(t, 4, shop.count())
}

func TestOuterMiddlewareSetsItsOwnHeadersOnAReplay(t *testing.T) {
	inner := protect(t, httpkey.Config{}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		assert.Equal(t, "1", w.Header().Get("X-Request-Id"))
		w.Header().Add("Vary", "Accept")
		w.Header().Add("Link", "<inner>")
		w.Header().Set("Cache-Control", "private")
		w.Header().Del("Server")
		w.Header()["Content-Type"] = nil
		_, _ = io.WriteString(w, "<html>")
		w.Header().Set("X-Late", "never sent")
	}))
	var requests atomic.Int32
	send := clientOf(t, startServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := fmt.Sprint(requests.Add(1))
		for _, name := range []string{"X-Request-Id", "Link", "Cache-Control", "Server"} {
			w.Header().Set(name, id)
		}
		if id == "2" {
			w.Header().Set("Vary", "Origin")
		}
		inner.ServeHTTP(w, r)
	})))

	assert.Equal(t, http.Header{
		"X-Request-Id": {"1"}, "Link": {"1", "<inner>"}, "Vary": {"Accept"}, "Cache-Control": {"private"}, "Content-Length": {"6"},
	}, send(request{key: "k"}).header)
	assert.Equal(t, http.Header{
		"X-Request-Id": {"2"}, "Link": {"2", "<inner>"}, "Vary": {"Origin", "Accept"}, "Cache-Control": {"private"}, "Content-Length": {"6"},
		"Idempotent-Replayed": {"true"},
	}, send(request{key: "k"}).header)
}

func TestAServeMuxRedirectLeavesTheKeyFree(t *testing.T) {
	var shop orders
	mux, inner := http.NewServeMux(), http.NewServeMux()
	mux.Handle("POST /orders/", app(shop.create))
	mux.Handle("POST /old", http.RedirectHandler("/orders/", http.StatusPermanentRedirect))
	mux.Handle("/v2/", inner)
	inner.Handle("POST /v2/orders/", app(shop.create))
	origin := startServer(t, protect(t, httpkey.Config{}, mux))
	follow := func(path string) response {
		got, err := http.DefaultClient.Do(request{key: path, target: path, body: "{}"}.build(origin))
		require.NoError(t, err)
		defer got.Body.Close()
		got.Header.Del("Date")
		return received(t, got)
	}

	for _, path := range []string{"/orders", "//orders/", "/old", "/v2/orders"} {
		first := follow(path)
		assert.Equal(t, http.StatusCreated, first.status, path)
		assertReplay(t, first, follow(path))
	}
	assert.Equal(t, 4, shop.count())
}

func TestAHandlerLeftRunningByATimeoutCannotCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, downstream := idempotencytest.NewStore(), make(chan string, 2)
		h := protect(t, httpkey.Config{Store: store}, http.TimeoutHandler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			attempt := idempotency.AttemptFrom(r.Context())
			downstream <- attempt.DownstreamKey("charge")
			if !attempt.Uncertain {
				time.Sleep(time.Minute)
			}
			assert.Equal(t, attempt.Uncertain, idempotency.Attach(r.Context(), attempt.Number) == nil)
		}), time.Second, ""))

		assert.Equal(t, http.StatusServiceUnavailable, serve(h, request{key: "k"}.build("")).status)
		assert.Equal(t, http.StatusOK, serve(h, request{key: "k"}.build("")).status)
		time.Sleep(time.Hour)

		first, second := <-downstream, <-downstream
		assert.Equal(t, first, second)
		assert.Equal(t, []int{2}, idempotencytest.Committed[int](store))
	})
}

func TestATypedHandlersFinalErrorIsLoggedWithItsKey(t *testing.T) {
	var log bytes.Buffer
	var storedKey string
	config := withDefaults(httpkey.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	decline, err := httpkey.RESTAPI(func(ctx context.Context, _ events.APIGatewayProxyRequest) (none events.APIGatewayProxyResponse, _ error) {
		storedKey = idempotency.AttemptFrom(ctx).Key
		return none, idempotency.Final(errors.New("declined"))
	}, config)
	require.NoError(t, err)
	_, err = lambda.NewHandler(decline).Invoke(t.Context(), restAPI.event(t, request{key: "k"}))
	require.EqualError(t, err, "declined")

	assertProblem(t, serve(protect(t, config, app(new(orders).create)), request{key: "k"}.build("")), 500, "internal")
	assert.Contains(t, log.String(), "key="+storedKey)
}

func TestAClientThatHangsUpCancelsNothing(t *testing.T) {
	var shop orders
	ctx, hangUp := context.WithCancel(t.Context())
	noticed := make(chan struct{})
	h := protect(t, httpkey.Config{Wait: time.Minute}, app(func(ctx context.Context, body string) response {
		hangUp()
		<-noticed
		assert.NoError(t, ctx.Err())
		return shop.create(ctx, body)
	}))
	origin := startServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ctx.Err() == nil {
			context.AfterFunc(r.Context(), func() { close(noticed) })
		}
		h.ServeHTTP(w, r)
	}))

	_, err := http.DefaultClient.Do(request{key: "k", body: "{}"}.build(origin).WithContext(ctx)) //nolint:bodyclose // It fails.
	require.ErrorIs(t, err, context.Canceled)

	again := clientOf(t, origin)(request{key: "k", body: "{}"})
	assert.True(t, again.replayed())
	assert.Equal(t, "order 1", again.body)
}

func TestAHandlerThatGivesUpIsNotStoredAsASuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := protect(t, httpkey.Config{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-r.Context().Done():
			case <-time.After(time.Minute):
				w.Header().Set("X-Attempt", strconv.Itoa(idempotency.AttemptFrom(r.Context()).Number))
			}
		}))
		ctx, cancel := idempotencytest.LambdaContext(t.Context(), 3*time.Second)
		defer cancel()

		assertProblem(t, serve(h, request{key: "k"}.build("").WithContext(ctx)), http.StatusServiceUnavailable, "unavailable")

		second := serve(h, request{key: "k"}.build(""))
		assert.Equal(t, response{http.StatusOK, http.Header{"X-Attempt": {"2"}}, ""}, second)
		assertReplay(t, second, serve(h, request{key: "k"}.build("")))
	})
}

type watchedStore struct {
	persistence.Store
	beforePut func()
}

func (s watchedStore) Put(ctx context.Context, record persistence.Record, when persistence.Condition) error {
	s.beforePut()
	return s.Store.Put(ctx, record, when)
}

func TestNothingIsSentBeforeItIsStored(t *testing.T) {
	w := httptest.NewRecorder()
	store := watchedStore{memstore.New(), func() { assert.Equal(t, httptest.NewRecorder(), w) }}
	h := protect(t, httpkey.Config{Store: store}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Content-Type", "text/event-stream")
		assert.NoError(t, http.NewResponseController(w).Flush())
		w.WriteHeader(http.StatusTeapot)
		_, _ = io.WriteString(w, "one ")
		w.(http.Flusher).Flush()
		_, _ = w.Write([]byte("two"))
	}))

	h.ServeHTTP(w, request{key: "k"}.build(""))

	assert.Equal(t, []any{http.StatusOK, "one two"}, []any{w.Code, w.Body.String()})
}

func TestTrailersAreReplayed(t *testing.T) {
	h := protect(t, httpkey.Config{}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		controller := http.NewResponseController(w)
		assert.NoError(t, controller.SetWriteDeadline(time.Now().Add(time.Minute)))
		_, _, err := controller.Hijack()
		assert.ErrorIs(t, err, http.ErrNotSupported)

		w.Header().Set("Trailer", "checksum")
		_, _ = io.WriteString(w, "body")
		w.Header().Set("Checksum", "abc")
		w.Header().Set(http.TrailerPrefix+"Took", "3ms")
	}))
	for _, useHTTP2 := range []bool{false, true} {
		server := httptest.NewUnstartedServer(h)
		server.EnableHTTP2 = useHTTP2
		server.StartTLS()
		t.Cleanup(server.Close)
		for _, replayed := range []bool{false, true} {
			raw, err := server.Client().Do(request{key: fmt.Sprint(useHTTP2)}.build(server.URL))
			require.NoError(t, err)
			got := received(t, raw)
			raw.Body.Close()

			assert.Equal(t, http.Header{"Checksum": {"abc"}, "Took": {"3ms"}}, raw.Trailer)
			assert.Equal(t, []any{"body", replayed, ""}, []any{got.body, got.replayed(), got.header.Get("Checksum")})
		}
	}
}

func TestHEADCanBeProtected(t *testing.T) {
	h := protect(t, httpkey.Config{Methods: []string{"HEAD"}}, app(new(orders).create))
	for key, send := range map[string]client{"1": clientOf(t, startServer(t, h)), "2": httpAPI.client(t, httpkey.Lambda(h))} {
		first := send(request{method: "HEAD", key: key})
		assert.Equal(t, []any{http.StatusCreated, ""}, []any{first.status, first.body})
		assertReplay(t, first, send(request{method: "HEAD", key: key}))
	}
}

func TestAnOversizedResponseEndsTheKey(t *testing.T) {
	runs := 0
	h := protect(t, httpkey.Config{MaxResponseBytes: 10}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		runs++
		_, _ = io.WriteString(w, "0123456789")
		if _, err := io.Copy(w, r.Body); err != nil && r.URL.Path == "/proxy" {
			panic(http.ErrAbortHandler)
		}
	}))
	assert.Equal(t, "0123456789", serve(h, request{key: "fits"}.build("")).body)
	for _, path := range []string{"/report", "/proxy"} {
		r := request{key: path, target: path, body: "x"}
		first := serve(h, r.build(""))
		assertProblem(t, first, http.StatusInternalServerError, "response_too_large")
		assertReplay(t, first, serve(h, r.build("")))
	}
	assert.Equal(t, 3, runs)
}

func TestABodyThatCannotBeReadUsesNoKey(t *testing.T) {
	h := protect(t, httpkey.Config{MaxBodyBytes: 5000}, app(new(orders).create))
	sendBody := func(h http.Handler, body io.Reader) response {
		r := request{key: "k"}.build("")
		r.Body, r.ContentLength = io.NopCloser(body), -1
		return serve(h, r)
	}
	long := func(size int) io.Reader { return iotest.HalfReader(strings.NewReader(strings.Repeat("x", size))) }

	assertProblem(t, sendBody(h, io.MultiReader(long(9), iotest.ErrReader(errors.New("reset")))), 400, "body_unreadable")
	assertProblem(t, sendBody(h, long(5001)), 413, "body_too_large")
	assertProblem(t, sendBody(http.MaxBytesHandler(h, 10), long(11)), 413, "body_too_large")
	assertReplay(t, sendBody(h, long(5000)), serve(h, request{key: "k", body: strings.Repeat("x", 5000)}.build("")))
}

// allocated returns the bytes that do allocates, with no buffer left from earlier requests.
func allocated(do func()) int {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestMemoryFollowsTheBytesReceived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clients = 300
		h := protect(t, httpkey.Config{}, app(new(orders).create))
		held := allocated(func() {
			for range clients {
				body, sender := io.Pipe()
				t.Cleanup(func() { sender.CloseWithError(io.ErrUnexpectedEOF) })
				r := request{key: "k"}.build("")
				r.Body, r.ContentLength = body, 2<<20
				go serve(h, r)
				_, _ = sender.Write(make([]byte, 1<<10))
			}
			synctest.Wait()
		})
		assert.Less(t, held/clients, 16<<10)
	})
}

func TestInflatingTakesLittleMoreThanTheLimit(t *testing.T) {
	h := protect(t, httpkey.Config{}, app(new(orders).create))
	for size, status := range map[int]int{10 << 20: http.StatusCreated, 40 << 20: http.StatusRequestEntityTooLarge} {
		r := request{key: "k", contentType: "text/plain", body: gzipped(strings.Repeat("0", size), 1), header: http.Header{"Content-Encoding": {"gzip"}}}
		assert.Less(t, allocated(func() { assert.Equal(t, status, serve(h, r.build("")).status) }), 17<<20)
	}
}

func TestABodyThatOthersHaveReadIsStillComparedOrRefused(t *testing.T) {
	var log bytes.Buffer
	h := protect(t, httpkey.Config{Mode: httpkey.Hybrid, Logger: slog.New(slog.NewTextHandler(&log, nil))},
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.FormValue("amount")) }))
	after := func(read func(*http.Request), r request) response {
		return clientOf(t, startServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			read(r)
			h.ServeHTTP(w, r)
		})))(r)
	}
	checkToken := func(r *http.Request) { r.FormValue("csrf") }
	drain := func(r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }
	drainAndClose := func(r *http.Request) { drain(r); r.Body.Close() }
	drainChunks := func(r *http.Request) { drain(r); r.ContentLength = -1 }
	checkTokenAndRestore := func(r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		checkToken(r)
		r.Body = io.NopCloser(bytes.NewReader(body))
	}

	for _, amount := range []string{"1", "2"} {
		upload := multipartOf("b", part("name=amount", amount))
		assert.Equal(t, amount, after(checkToken, form("amount="+amount)).body)
		assert.Equal(t, amount, after(checkTokenAndRestore, upload).body)
		assertProblem(t, after(checkToken, upload), 500, "internal")
	}
	assertProblem(t, after(drain, request{body: "{}"}), 500, "internal")
	assertProblem(t, after(drainAndClose, request{body: "{}"}), 500, "internal")
	assertProblem(t, after(drainChunks, request{body: "{}"}), 411, "length_required")
	assertProblem(t, after(drainChunks, request{key: "k", body: "{}"}), 411, "length_required")
	assertProblem(t, after(drainChunks, request{body: "{}", header: http.Header{"Content-Type": nil}}), 411, "length_required")
	assert.Equal(t, http.StatusOK, after(drain, request{key: "k"}).status)
	assert.Contains(t, log.String(), "other middleware has read the body")
}

func TestAReaderThatOutlivesItsHandlerSeesNoOtherBody(t *testing.T) {
	var bodies []io.Reader
	h := protect(t, httpkey.Config{}, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { bodies = append(bodies, r.Body) }))
	serve(h, request{key: "1", body: "alice's"}.build(""))
	serve(h, request{key: "2", body: "bob's"}.build(""))

	late, err := io.ReadAll(bodies[0])

	assert.ErrorIs(t, err, http.ErrBodyReadAfterClose)
	assert.Empty(t, late)
}

func TestAScopeMayReadTheBody(t *testing.T) {
	send := inMemory(t, httpkey.Config{Scope: func(r *http.Request) (string, error) {
		body, err := io.ReadAll(r.Body)
		return string(body), err
	}}, func(_ context.Context, body string) response { return response{status: http.StatusOK, body: body} })

	assert.Equal(t, "signed", send(request{key: "k", body: "signed"}).body)
}

func TestUploadsLeaveNoTemporaryFiles(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	files := func() []os.DirEntry {
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		return entries
	}
	upload := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		assert.NoError(t, r.ParseMultipartForm(0))
		assert.Len(t, files(), 1)
	})
	r := multipartOf("b", part("name=f; filename=x", "content"))
	r.key = "k"

	serve(protect(t, httpkey.Config{}, upload), r.build(""))
	albMulti.client(t, httpkey.Lambda(upload))(r)

	assert.Empty(t, files())
}
