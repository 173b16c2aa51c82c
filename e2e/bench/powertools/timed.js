// The counterpart of programs/timed: timed first|replay KEY_PATH MILLISECONDS
import { readFileSync } from 'node:fs';
import { IdempotencyItemAlreadyExistsError, makeIdempotent } from '@aws-lambda-powertools/idempotency';
import { BasePersistenceLayer } from '@aws-lambda-powertools/idempotency/persistence';
import { configFor, confirm } from './confirm.js';

const [kind, path, milliseconds] = process.argv.slice(2);

// It refuses a claim as the DynamoDB layer does, and keeps nothing when each call is to be a first one.
class Memory extends BasePersistenceLayer {
  records = new Map();
  async _putRecord(record) {
    const stored = this.records.get(record.idempotencyKey);
    if (stored) throw new IdempotencyItemAlreadyExistsError('exists', stored);
  }
  async _updateRecord(record) {
    if (kind === 'replay') this.records.set(record.idempotencyKey, record);
  }
}

async function main() {
  let runs;
  const counted = (order) => {
    runs++;
    return confirm(order);
  };
  const handler = makeIdempotent(counted, { persistenceStore: new Memory(), config: configFor(path), keyPrefix: 'confirm' });
  const context = { getRemainingTimeInMillis: () => 30_000 };
  const event = readFileSync(0);
  let timing;
  // The first turns give the compiler time.
  for (let turn = 0; turn < 3; turn++) {
    const before = process.cpuUsage();
    let calls = 0;
    runs = 0;
    let response;
    for (const end = performance.now() + Number(milliseconds); performance.now() < end; calls++) {
      response = Buffer.from(JSON.stringify(await handler(JSON.parse(event.toString()), context)));
    }
    const { user, system } = process.cpuUsage(before);
    timing = { Micros: (user + system) / calls, Calls: calls, Runs: runs, Response: response.toString() };
  }
  console.log(JSON.stringify(timing));
}

main();
