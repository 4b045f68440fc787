import { createRequire } from "node:module";
import { expect, test, vi } from "vitest";
import "../../src/clients/kafka/client.js";

const RequestQueue = createRequire(import.meta.url)("kafkajs/src/network/requestQueue");

test("a Kafka connection sets a timer only while a request waits, and sends that request when its throttle ends", async () => {
  const queue = new RequestQueue({ requestTimeout: 30_000, logger: { debug: vi.fn() } });
  queue.checkPendingRequests();
  expect(queue.throttleCheckTimeoutId).toBeNull();

  const sendRequest = vi.fn();
  queue.maybeThrottle(50);
  queue.push({ entry: { correlationId: 1 }, expectResponse: true, sendRequest });
  expect(sendRequest).not.toHaveBeenCalled();
  await vi.waitFor(() => expect(sendRequest).toHaveBeenCalledOnce(), 60_000);
  expect(queue.throttleCheckTimeoutId).toBeNull();
});
