// The order function with Powertools. WARM=yes connects during init, as dynamostore.Open does.
import { makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { DynamoDBPersistenceLayer } from '@aws-lambda-powertools/idempotency/dynamodb';
import { configFor, confirm, keyPath } from './confirm.js';
import { serve } from './runtime.js';

const persistenceStore = new DynamoDBPersistenceLayer({ tableName: process.env.TABLE });
const handler = makeIdempotent(confirm, { persistenceStore, config: configFor(keyPath), keyPrefix: 'confirm' });
// The layer's own read uses its client, and fails because there is no such record.
const ready = process.env.WARM === 'yes' ? persistenceStore._getRecord('warm').catch(() => {}) : Promise.resolve();
ready.then(() => serve(handler));
