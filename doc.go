// Package lambdaonce makes AWS Lambda handlers safe to retry. A wrapped function
// runs once for each key, and every retry gets its stored result.
//
//	lambda.Start(idempotency.MustWrap(charge, idempotency.Config{
//		Name: "charge", Store: store, KeyPath: "paymentId",
//	}))
//
// Start with package idempotency. The module holds:
//
//   - idempotency: wraps a function or a Lambda handler.
//   - idempotency/batch: consumers of queues, streams, S3 and SNS.
//   - idempotency/httpkey: the Idempotency-Key header, and webhooks.
//   - idempotency/phases: prepare, call and finish, with transactions.
//   - idempotency/sweep: finishes the calls that nobody retries.
//   - idempotency/emf: metrics for CloudWatch.
//   - idempotency/idempotencytest: crashes and retries for your own tests.
//   - persistence: the store contract, with stores for DynamoDB, PostgreSQL, Redis and memory below it.
//   - cmd/lambdaonce: the operator's command.
//
// This package is the JMESPath that selects keys, for use on its own. [Search]
// and [Compile] work on raw JSON, keep numbers exact, and can look inside JSON,
// base64 and gzip strings. [EnvelopeSQS] and its siblings unwrap common events.
package lambdaonce
