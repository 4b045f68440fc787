import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { tryWithin } from "../lib/clock.js";
import { messageOf, UsageError } from "../lib/problem.js";
import type { ServiceSettings } from "../schema/settings/service-settings.js";
import { keys } from "../storage/keys.js";
import type { ObjectStore } from "../storage/stores/store.js";

const STORE_CHECK_MS = 3000;

interface HealthReply {
  code: number;
  body: object;
}

interface BrokerState {
  isConnected: boolean;
  isBlocked: boolean;
}

/** The answer to `/healthz`. */
export const ALIVE = { status: "alive" };

/** The answer to `/readyz`, for servers and workers. */
export class Readiness {
  isDraining = false;
  /** Requests that arrive together share one request to the store. */
  private storeCheck?: Promise<unknown>;

  constructor(
    private readonly store: ObjectStore,
    private readonly rabbitmq?: BrokerState,
  ) {}

  async check(): Promise<HealthReply> {
    this.storeCheck ??= this.store.stat(keys.probe).finally(() => (this.storeCheck = undefined));
    const store = (await tryWithin(STORE_CHECK_MS, this.storeCheck)) ? "up" : "down";
    const status = this.isDraining ? "draining" : store === "up" ? "ready" : "unready";
    // Jobs are accepted and run without RabbitMQ, so its state is reported but does not affect readiness.
    const rabbitmq = this.rabbitmq && stateOf(this.rabbitmq);
    return { code: status === "ready" ? 200 : 503, body: { status, store, rabbitmq } };
  }
}

function stateOf({ isConnected, isBlocked }: BrokerState): string {
  if (!isConnected) return "down";
  return isBlocked ? "blocked" : "up";
}

export interface HealthServer {
  url: string;
  /** Fails `/readyz` from now on. */
  leave(): void;
  close(): void;
}

/** A worker's listener, which answers `/healthz` and `/readyz` only. There is none without `HARVESTER_HEALTH_PORT`. */
export async function openHealthServer(
  { host, healthPort }: ServiceSettings,
  readiness: Readiness,
): Promise<HealthServer | undefined> {
  if (healthPort === undefined) return undefined;
  const server = createServer((request, response) => {
    const path = request.url?.split("?")[0];
    if (path === "/healthz") send(response, { code: 200, body: ALIVE });
    else if (path === "/readyz") void readiness.check().then((reply) => send(response, reply));
    else send(response, { code: 404, body: { detail: "A worker answers only /healthz and /readyz" } });
  });
  await once(server.listen(healthPort, host), "listening").catch((error: unknown) => {
    throw new UsageError(
      "LISTEN_FAILED",
      `Cannot listen on ${host}:${healthPort}: ${messageOf(error)}`,
      "Give each worker on a machine its own HARVESTER_HEALTH_PORT, and check HARVESTER_HOST.",
    );
  });
  return {
    url: urlOf(server.address() as AddressInfo),
    leave() {
      readiness.isDraining = true;
    },
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}

export function urlOf({ address, family, port }: AddressInfo): string {
  return `http://${family === "IPv6" ? `[${address}]` : address}:${port}`;
}

function send(response: ServerResponse, { code, body }: HealthReply): void {
  response.writeHead(code, { "content-type": "application/json" }).end(JSON.stringify(body));
}
