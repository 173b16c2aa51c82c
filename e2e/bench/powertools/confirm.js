import { IdempotencyConfig } from '@aws-lambda-powertools/idempotency';

export const keyPath = '[userId, orderId]';

// The same work as workload.Confirm.
export async function confirm(order) {
  let total = 0;
  for (const item of order.items) total += item.quantity * item.unitPrice;
  const receipt = { orderId: order.orderId, status: 'confirmed', total, currency: order.currency, shipping: order.shipping };
  if (order.itemized) receipt.items = order.items;
  return receipt;
}

// Refusing a missing key, as this library does, also saves Powertools a search.
export const configFor = (eventKeyJmesPath) => new IdempotencyConfig({ eventKeyJmesPath, throwOnNoIdempotencyKey: true });
