// Serves makeIdempotent over loopback. A request has the options and the event;
// the wrapped function asks the test, at the URL `work`, what to return.
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { IdempotencyConfig, makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { DynamoDBPersistenceLayer } from '@aws-lambda-powertools/idempotency/dynamodb';

async function invoke({ store, config, keyPrefix, event, remainingMs, work }) {
  const handler = makeIdempotent(
    async () => {
      const response = await fetch(work);
      const body = await response.text();
      if (!response.ok) throw Object.assign(new Error(body), { name: 'WorkError' });
      return body === '' ? undefined : JSON.parse(body);
    },
    { persistenceStore: new DynamoDBPersistenceLayer(store), config: new IdempotencyConfig(config), keyPrefix },
  );
  const result = await handler(JSON.parse(event), { getRemainingTimeInMillis: () => remainingMs });
  // The SDK reads a number past 2^53 as a BigInt.
  return JSON.stringify(result ?? null, (_, value) => (typeof value === 'bigint' ? `${value}n` : value));
}

const server = createServer(async (request, response) => {
  const answer = await invoke(JSON.parse(await text(request))).then(
    (result) => ({ result }),
    (error) => ({ errorType: error.name }),
  );
  response.end(JSON.stringify(answer));
});
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
