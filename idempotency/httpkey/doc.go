// Package httpkey honours the Idempotency-Key header, as the IETF draft and
// Stripe describe it: a request that repeats a key gets the first response, and
// the handler does not run again.
//
// [Middleware] protects an http.Handler, and [Lambda] serves one behind API
// Gateway, an Application Load Balancer or a Function URL. [RESTAPI], [HTTPAPI],
// [ALB] and [FunctionURL] protect handlers that take Lambda's own events.
// [Transport] is the client's side.
//
// Inside a handler, idempotency.AttemptFrom, idempotency.Attach and package
// phases work with the request's context.
package httpkey
