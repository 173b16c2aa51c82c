// The order function behind an SQS queue, with Powertools.
import { setTimeout as sleep } from 'node:timers/promises';
import { BatchProcessor, EventType, processPartialResponse, SqsFifoPartialProcessorAsync } from '@aws-lambda-powertools/batch';
import { makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { DynamoDBPersistenceLayer } from '@aws-lambda-powertools/idempotency/dynamodb';
import { configFor, confirm, keyPath } from './confirm.js';
import { serve } from './runtime.js';

const persistenceStore = new DynamoDBPersistenceLayer({ tableName: process.env.TABLE });
const workMs = Number(process.env.WORK_MS ?? 0);
const processInParallel = process.env.CONCURRENCY !== '1';
const work = workMs ? (order) => sleep(workMs).then(() => confirm(order)) : confirm;
const confirmOnce = makeIdempotent(work, { persistenceStore, config: configFor(keyPath), keyPrefix: 'confirm' });
const standard = new BatchProcessor(EventType.SQS);
const fifo = new SqsFifoPartialProcessorAsync();

serve((event, context) => {
  const processor = event.Records[0].eventSourceARN.endsWith('.fifo') ? fifo : standard;
  return processPartialResponse(event, (record) => confirmOnce(JSON.parse(record.body), context), processor, { context, processInParallel });
});
