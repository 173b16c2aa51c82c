// Package batch makes SQS, Kinesis and DynamoDB Streams consumers safe to
// redeliver. Each message is an idempotent call of its own, and is acknowledged
// only when its work is known to be done.
//
// [SQS], [Kinesis] and [DynamoDB] wrap a function of the event's own record type.
// [Wrap], [WrapNoResult] and [WrapWith] put a decoder such as [SQSBody] in front
// of a function of any type. All return a lambda.Handler.
//
// FIFO groups and partition keys keep their order: a failure stops its group,
// and the others go on. Equal keys in one batch run once.
package batch
