// The least that can serve Lambda's Runtime API. AWS's own client for Node.js is native code, and was not measured.
import { request } from 'node:http';

const base = `http://${process.env.AWS_LAMBDA_RUNTIME_API}/2018-06-01/runtime/invocation`;

const send = (method, path, body) =>
  new Promise((resolve, reject) => {
    const read = (reply) => {
      const chunks = [];
      reply.on('data', (chunk) => chunks.push(chunk));
      reply.on('end', () => resolve({ headers: reply.headers, text: Buffer.concat(chunks).toString() }));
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
