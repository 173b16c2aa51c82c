// The least that can serve Lambda's Runtime API. AWS's own client for Node.js does more.
import { request } from 'node:http';
import { text } from 'node:stream/consumers';

const base = `http://${process.env.AWS_LAMBDA_RUNTIME_API}/2018-06-01/runtime/invocation`;

const send = (method, path, body) =>
  new Promise((resolve, reject) => request(base + path, { method }, resolve).on('error', reject).end(body));

export async function serve(handler) {
  for (;;) {
    const next = await send('GET', '/next');
    const deadline = Number(next.headers['lambda-runtime-deadline-ms']);
    const response = await handler(JSON.parse(await text(next)), { getRemainingTimeInMillis: () => deadline - Date.now() });
    await text(await send('POST', `/${next.headers['lambda-runtime-aws-request-id']}/response`, JSON.stringify(response)));
  }
}
