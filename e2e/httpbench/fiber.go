package httpbench

import (
	"crypto/rand"
	"crypto/sha256"
	"net/http"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/idempotency"
	"github.com/valyala/fasthttp"
)

type theirs struct {
	handler fasthttp.RequestHandler
	ctx     fasthttp.RequestCtx
	count   int
}

func newFiber(w workload, protected bool) (server, error) {
	s, app := new(theirs), fiber.New()
	if protected {
		config := idempotency.Config{KeyHeader: "Idempotency-Key", KeyScope: scopeAndFingerprint}
		if w.valkey != nil {
			config.Storage, config.Lock = fiberStorage{client: w.valkey.client}, fiberLock{w.valkey.client, rand.Text()}
		}
		app.Use(idempotency.New(config))
	}
	app.Post("/payments", func(c fiber.Ctx) error {
		s.count++
		c.Set("Content-Type", "application/json")
		c.Set("Location", "/payments/1")
		return c.Status(http.StatusCreated).SendString(receipt)
	})
	s.handler = app.Handler()

	request := &s.ctx.Request
	request.Header.SetMethod(http.MethodPost)
	request.SetRequestURI(target)
	request.SetBodyRaw(w.body)
	for name, value := range map[string]string{"Content-Type": w.contentType, "X-Account": account, "Accept": "*/*", "User-Agent": "bench"} {
		request.Header.Set(name, value)
	}
	return s, nil
}

// scopeAndFingerprint stands in for the Fingerprint option, which came after the
// release measured here. It hashes what that does: method, path, query and raw body.
func scopeAndFingerprint(c fiber.Ctx) string {
	request, hash := c.Request(), sha256.New()
	hash.Write(request.Header.Method())
	hash.Write(request.RequestURI())
	hash.Write(request.Body())
	return string(hash.Sum(append(make([]byte, 0, 64), c.Get("X-Account")...)))
}

func (s *theirs) serve(key string) (int, []byte) {
	s.ctx.Request.Header.Set("Idempotency-Key", key)
	s.ctx.Response.Reset()
	s.ctx.ResetUserValues()
	s.handler(&s.ctx)
	return s.ctx.Response.StatusCode(), s.ctx.Response.Body()
}

func (s *theirs) runs() int { return s.count }
