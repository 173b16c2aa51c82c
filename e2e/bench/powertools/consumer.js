// The order function behind an SQS queue, with Powertools.
import { BatchProcessor, EventType, processPartialResponse, SqsFifoPartialProcessorAsync } from '@aws-lambda-powertools/batch';
import { makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { DynamoDBPersistenceLayer } from '@aws-lambda-powertools/idempotency/dynamodb';
import { configFor, confirm, keyPath } from './confirm.js';
import { serve } from './runtime.js';

const persistenceStore = new DynamoDBPersistenceLayer({ tableName: process.env.TABLE });
const confirmOnce = makeIdempotent(confirm, { persistenceStore, config: configFor(keyPath), keyPrefix: 'confirm' });
const standard = new BatchProcessor(EventType.SQS);
const fifo = new SqsFifoPartialProcessorAsync();

serve((event, context) => {
  const processor = event.Records[0].eventSourceARN.endsWith('.fifo') ? fifo : standard;
  return processPartialResponse(event, (record) => confirmOnce(JSON.parse(record.body), context), processor, { context });
});
