import { FrameImpl, type IRawFrameType, Parser, type StompHeaders } from "@stomp/stompjs";
import type { WebSocket } from "ws";
import { MIB } from "../lib/limits.js";
import { HarvesterError, toProblem } from "../lib/problem.js";
import { UNIT_MS } from "../lib/units.js";
import { quote } from "../lib/words.js";
import type { FeedbackEvent } from "../schema/stored/events.js";
import { type Authenticate, type Caller, mayUse, requirePipeline } from "./auth.js";
import type { EventHub } from "./event-hub.js";

export const STOMP_VERSIONS = ["1.2", "1.1", "1.0"];
export const MAX_FRAME_BYTES = 64 * 1024;

const DESTINATION = /^\/topic\/(runs|documents)(?:\/([\w-]+))?$/;
const ESCAPES: Record<string, string> = { "\\\\": "\\", "\\c": ":", "\\n": "\n", "\\r": "\r" };
const HEARTBEAT_MS = 10_000;
const MAX_FRAMES_A_BEAT = 2000;
const MAX_SUBSCRIPTIONS = 1000;
const MAX_UNSENT_BYTES = 16 * MIB;

interface Subscription {
  destination: string;
  topic: string;
  pipeline?: string;
}

/** One client of the live events. It can only subscribe. */
export class StompSession {
  private readonly subscriptions = new Map<string, Subscription>();
  private readonly timers: NodeJS.Timeout[] = [];
  private caller?: Caller;
  private version = "1.0";
  private handling = Promise.resolve();
  private received = { frames: 0, unparsedBytes: 0, isAlive: true };

  constructor(
    private readonly socket: WebSocket,
    private readonly authenticate: Authenticate,
    events: EventHub,
  ) {
    const parser = new Parser(
      (frame) => this.receive(frame),
      () => this.received.unparsedBytes--,
    );
    const stopListening = events.listen((event, json) => this.pass(event, json));
    this.timers.push(setInterval(() => this.beat(), HEARTBEAT_MS));
    socket.on("pong", () => (this.received.isAlive = true));
    socket.on("message", (data: Buffer) => {
      if ((this.received.unparsedBytes += data.length) > MAX_FRAME_BYTES)
        return this.fail(misuse("A frame is too large"));
      parser.parseChunk(new Uint8Array(data).buffer);
    });
    socket.on("close", () => {
      stopListening();
      this.timers.forEach(clearTimeout);
    });
  }

  private receive(frame: IRawFrameType): void {
    this.received.unparsedBytes = 0;
    if (++this.received.frames > MAX_FRAMES_A_BEAT) return this.fail(misuse("There are too many frames"));
    this.handling = this.handling
      .then(() => this.handle(FrameImpl.fromRawFrame(frame, false)))
      .catch((error: unknown) => this.fail(error));
  }

  private async handle({ command, headers: raw }: FrameImpl): Promise<void> {
    const headers = this.version === "1.2" ? unescaped(raw) : raw;
    if (!this.isOpen) return;
    if (!this.caller && /^(CONNECT|STOMP)$/.test(command)) return this.connect(headers);
    if (!this.caller)
      throw new HarvesterError("UNAUTHORIZED", "The first frame must be CONNECT", "Send it with a token.");
    if (command === "SUBSCRIBE") this.subscribe(this.caller, headers);
    else if (command === "UNSUBSCRIBE") this.subscriptions.delete(headers.id ?? headers.destination ?? "");
    else if (!/^(DISCONNECT|ACK|NACK)$/.test(command)) throw misuse(`${quote(command, 20)} is not supported`);
    if (headers.receipt !== undefined) this.send("RECEIPT", { "receipt-id": headers.receipt });
    if (command === "DISCONNECT") this.socket.close();
  }

  private async connect({
    Authorization,
    authorization,
    passcode,
    "accept-version": accepted = "",
  }: StompHeaders): Promise<void> {
    const caller = await this.authenticate(Authorization ?? authorization ?? (passcode && `Bearer ${passcode}`));
    if (!this.isOpen) return;
    this.caller = caller;
    this.version = STOMP_VERSIONS.find((version) => accepted.split(",").includes(version)) ?? "1.0";
    this.send("CONNECTED", { version: this.version, server: "harvester", "heart-beat": `${HEARTBEAT_MS},0` });
    if (caller.expiresAt === undefined) return;
    const expired = new HarvesterError("UNAUTHORIZED", "The token has expired", "Connect again with a new one.");
    // `setTimeout` overflows just short of 25 days, so the delay is capped.
    this.timers.push(setTimeout(() => this.fail(expired), Math.min(caller.expiresAt - Date.now(), 24 * UNIT_MS.d)));
  }

  private subscribe(caller: Caller, { destination = "", id = destination }: StompHeaders): void {
    const [, topic, pipeline] = DESTINATION.exec(destination) ?? [];
    if (!topic) throw misuse(`${quote(destination)} is not a destination`);
    if (pipeline) requirePipeline(caller, pipeline);
    if (this.subscriptions.size >= MAX_SUBSCRIPTIONS) throw misuse("There are too many subscriptions");
    this.subscriptions.set(id, { destination, topic, pipeline });
  }

  private pass({ id, type, data }: FeedbackEvent, json: string): void {
    if (!this.caller || !mayUse(this.caller, data.pipeline)) return;
    for (const [subscription, { destination, topic, pipeline = data.pipeline }] of this.subscriptions) {
      if (pipeline !== data.pipeline || (topic === "documents") !== (type === "document.state")) continue;
      // A client that does not read must not fill the server's memory.
      if (this.socket.bufferedAmount > MAX_UNSENT_BYTES) return this.socket.terminate();
      this.send(
        "MESSAGE",
        { subscription, destination, "message-id": id, type, "content-type": "application/cloudevents+json" },
        json,
      );
    }
  }

  private beat(): void {
    if (!this.caller || !this.received.isAlive) return this.socket.terminate();
    Object.assign(this.received, { frames: 0, isAlive: false });
    this.socket.ping();
    this.socket.send("\n");
  }

  private fail(error: unknown): void {
    const { code, message, hint } = toProblem(error);
    this.subscriptions.clear();
    this.send(
      "ERROR",
      { message: message.replace(/\s+/g, " "), code, "content-type": "application/json" },
      JSON.stringify({ code, message, hint }),
    );
    this.socket.close(1008);
  }

  private send(command: string, headers: StompHeaders, body?: string): void {
    if (this.isOpen)
      this.socket.send(FrameImpl.marshall({ command, headers, body, escapeHeaderValues: this.version === "1.2" }));
  }

  private get isOpen(): boolean {
    return this.socket.readyState === this.socket.OPEN;
  }
}

/**
 * Unescapes STOMP headers in one pass. The library uses one pass per escape, and so misreads an escaped backslash
 * followed by `n` as a newline.
 */
function unescaped(headers: StompHeaders): StompHeaders {
  const plain = (text: string): string => text.replace(/\\[\\cnr]/g, (pair) => ESCAPES[pair]!);
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, plain(value)]));
}

function misuse(message: string): HarvesterError {
  return new HarvesterError(
    "USAGE",
    message,
    "Subscribe to /topic/runs or /topic/documents, with or without /PIPELINE.",
  );
}
