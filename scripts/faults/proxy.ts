import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** The start of a request, or of its reply. By then the server has acted. */
export interface Turn {
  isReply: boolean;
  /** Answers 503 in place of what was under way. */
  refuse: () => void;
}

const UNAVAILABLE = "HTTP/1.1 503 Service Unavailable\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";

/** Forwards TCP on loopback, and breaks it on demand. */
export class TcpProxy {
  /** Called before the turn's first bytes are passed on. */
  onTurn?: (turn: Turn) => void;
  port = 0;
  /** While it is set, new connections end at once. */
  down = false;
  private readonly server = createServer({ noDelay: true }, (client) =>
    this.down ? client.destroy() : this.join(client),
  );
  private readonly sockets = new Set<Socket>();
  private readonly silenced = new WeakSet<Socket>();
  private held?: (() => void)[];

  private constructor(
    private readonly serverPort: number,
    private readonly isKafka: boolean,
  ) {}

  static async open(serverPort: number, isKafka = false): Promise<TcpProxy> {
    const proxy = new TcpProxy(serverPort, isKafka);
    await once(proxy.server.listen(0, "127.0.0.1"), "listening");
    proxy.port = (proxy.server.address() as AddressInfo).port;
    return proxy;
  }

  cut(): void {
    for (const socket of this.sockets) socket.destroy();
  }

  /** The open connections pass nothing ever again, and are not closed. New ones work. */
  silence(): void {
    for (const socket of this.sockets) this.silenced.add(socket);
  }

  /** Holds all bytes back. What it returns delivers them late, even if their sender has gone. */
  stall(): () => void {
    const held = (this.held ??= []);
    return () => {
      this.held = undefined;
      for (const deliver of held.splice(0)) deliver();
    };
  }

  close(): void {
    this.cut();
    this.server.close();
  }

  private join(client: Socket): void {
    const upstream = connect({ port: this.serverPort, host: "127.0.0.1", noDelay: true });
    let speaker: Socket | undefined;
    const refuse = (): void => void (client.end(UNAVAILABLE), upstream.destroy());
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ] as const) {
      const isReply = from === upstream;
      const pass = (deliver: () => void): void => {
        if (this.held) this.held.push(deliver);
        else if (to.writable) deliver();
      };
      this.sockets.add(from);
      from.on("error", () => undefined);
      from.on("close", () => {
        this.sockets.delete(from);
        // The server learns that a silenced client has given up. The client learns nothing.
        if (!isReply || !this.silenced.has(from)) pass(() => to.end());
      });
      from.on("data", (bytes: Buffer) => {
        if (speaker !== from && !this.silenced.has(from)) this.onTurn?.({ isReply, refuse });
        speaker = from;
        if (!this.silenced.has(from)) pass(() => to.write(isReply && this.isKafka ? this.readdressed(bytes) : bytes));
      });
    }
  }

  /** A broker tells its clients its own address, which would take them past the proxy. */
  private readdressed(bytes: Buffer): Buffer {
    const addressOf = (port: number): string => `127.0.0.1\0\0${String.fromCharCode(port >> 8, port & 255)}`;
    return Buffer.from(bytes.toString("latin1").split(addressOf(this.serverPort)).join(addressOf(this.port)), "latin1");
  }
}
