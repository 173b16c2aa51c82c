// The least that can serve Lambda's Runtime API. AWS's own client for Node.js is native code, and was not measured.
import { request } from 'node:http';

const base = `http://${process.env.AWS_LAMBDA_RUNTIME_API}/2018-06-01/runtime/invocation`;

// One buffer for every event spares the collector. Only what is written to takes memory.
const received = Buffer.allocUnsafeSlow(6 << 20);

const send = (method, path, body) =>
  new Promise((resolve, reject) => {
    const read = (reply) => {
      let length = 0;
      reply.on('data', (chunk) => (length += chunk.copy(received, length)));
      reply.on('end', () => resolve({ headers: reply.headers, text: received.toString('utf8', 0, length) }));
    };
    request(base + path, { method }, read).on('error', reject).end(body);
  });

export async function serve(handler) {
  for (;;) {
    const { headers, text } = await send('GET', '/next');
    const deadline = Number(headers['lambda-runtime-deadline-ms']);
    const response = await handler(JSON.parse(text), { getRemainingTimeInMillis: () => deadline - Date.now() });
    await send('POST', `/${headers['lambda-runtime-aws-request-id']}/response`, JSON.stringify(response));
  }
}
