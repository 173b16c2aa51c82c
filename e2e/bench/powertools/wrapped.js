// The order function with Powertools.
import { makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { DynamoDBPersistenceLayer } from '@aws-lambda-powertools/idempotency/dynamodb';
import { configFor, confirm, keyPath } from './confirm.js';
import { serve } from './runtime.js';

const persistenceStore = new DynamoDBPersistenceLayer({ tableName: process.env.TABLE });
serve(makeIdempotent(confirm, { persistenceStore, config: configFor(keyPath), keyPrefix: 'confirm' }));
