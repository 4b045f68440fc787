import net from "node:net";
import tls from "node:tls";
import kafkajs, { type Cluster, type ISocketFactory, type PartitionAssigner } from "kafkajs";
import { Alarm } from "../../lib/alarm.js";
import type { KafkaSettings } from "../../schema/settings/settings.js";
import { type AddressRefused, guardedLookup } from "../address-guard.js";
import { kafkaClient } from "./client.js";

const CONNECT_TIMEOUT_MS = 10_000;
/** How long a broker has to answer before the next one in the list is dialled in parallel. */
const HEAD_START_MS = 500;

/** Connections to a cluster, which start at one broker of the bootstrap list. Nothing is retried. */
export class ClusterConnection {
  readonly cluster: Promise<Cluster>;
  /** Set when a tenant's address rules have refused a broker. kafkajs keeps only the text of a socket's error. */
  refusal?: AddressRefused;
  private readonly sockets = new Set<net.Socket>();
  private readonly client: Cluster;
  private hasEnded = false;

  constructor(
    private readonly settings: KafkaSettings,
    readonly seed: string,
  ) {
    let client!: Cluster;
    // kafkajs exposes its `Cluster` object to partition assigners, so a dummy assigner captures it.
    const assigner: PartitionAssigner = (given) => {
      client = given.cluster;
      return kafkajs.PartitionAssigners.roundRobin(given);
    };
    const kafka = kafkaClient(settings, {
      brokers: [seed],
      socketFactory: this.openSocket,
      connectionTimeout: CONNECT_TIMEOUT_MS,
      retry: { retries: 0 },
    });
    kafka.consumer({ groupId: "unused", allowAutoTopicCreation: false, partitionAssigners: [assigner] });
    this.client = client;
    this.cluster = client.connect().then(() => client);
  }

  /** Destroys the sockets at once. kafkajs alone would wait for an unresponsive broker before disconnecting. */
  end(): void {
    this.hasEnded = true;
    for (const socket of this.sockets) socket.destroy(new Error("the connection has ended"));
    this.client.disconnect().catch(() => undefined);
  }

  private readonly openSocket: ISocketFactory = ({ host, port, ssl, onConnect }) => {
    if (this.hasEnded) throw new Error("the connection has ended");
    const { allowHosts } = this.settings;
    const servername = net.isIP(host) ? undefined : host;
    // Brokers advertise addresses of their own choosing, so each connection is checked.
    const lookup = allowHosts && guardedLookup({ host, port }, allowHosts, (error) => (this.refusal = error));
    const socket = ssl
      ? tls.connect({ host, port, servername, lookup, ...ssl }, onConnect)
      : net.connect({ host, port, lookup }, onConnect);
    this.sockets.add(socket);
    socket.on("close", () => this.sockets.delete(socket));
    return socket.setKeepAlive(true, 60_000).setNoDelay();
  };
}

/**
 * Connects through the first broker of the list that answers. kafkajs moves on only in a retry, and never from a broker
 * that accepts a connection and stays silent. If none answers, an `AggregateError` has each broker's failure.
 */
export async function bootstrap(settings: KafkaSettings, signal?: AbortSignal): Promise<ClusterConnection> {
  const dialled: ClusterConnection[] = [];
  const attempts: Promise<ClusterConnection>[] = [];
  const outcome = new Alarm();
  let winner: ClusterConnection | undefined;

  async function dial(seed: string): Promise<ClusterConnection> {
    const connection = new ClusterConnection(settings, seed);
    dialled.push(connection);
    try {
      await connection.cluster;
      return (winner ??= connection);
    } catch (error) {
      throw connection.refusal ?? error;
    } finally {
      outcome.ring();
    }
  }
  const endAll = (): void => dialled.forEach((connection) => connection.end());

  signal?.addEventListener("abort", endAll);
  try {
    for (const seed of settings.brokers) {
      signal?.throwIfAborted();
      const attempt = dial(seed);
      // `Promise.any` below handles the failure.
      attempt.catch(() => undefined);
      attempts.push(attempt);
      await outcome.sleep(HEAD_START_MS);
      if (winner) break;
    }
    return await Promise.any(attempts);
  } finally {
    signal?.removeEventListener("abort", endAll);
    for (const connection of dialled) if (connection !== winner) connection.end();
  }
}
