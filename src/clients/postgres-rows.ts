import { EventEmitter } from "node:events";
import type { Duplex } from "node:stream";
import type pg from "pg";
import { MIB } from "../lib/limits.js";

/** Whole DataRow messages of PostgreSQL's protocol, in the pieces in which they arrived. */
export interface RowPage {
  chunks: Buffer[];
  bytes: number;
  count: number;
}

const DATA_ROW = "D".charCodeAt(0);
const READY_FOR_QUERY = "Z".charCodeAt(0);
/** A message starts with its type, and then a length that counts itself but not the type. */
const HEADER_BYTES = 5;
const PAGE_BYTES = MIB / 2;

/**
 * Sits between a connection's socket and pg's parser, and can take a statement's rows out of the stream as bytes. pg
 * would make a string of every value.
 */
export class RowTap {
  private readonly parserInput = new EventEmitter();
  private socket?: Duplex;
  private onPage?: (page: RowPage) => void;
  /** Set while the current message is a row that is taken out. */
  private page?: RowPage;
  /** How many bytes of the current message have yet to arrive. */
  private awaitedBytes = 0;
  private partialHeader?: Buffer;

  /** Make it before the client connects. */
  constructor(client: pg.Client) {
    const connection = client.connection as unknown as { attachListeners(input: EventEmitter): void };
    connection.attachListeners(this.parserInput);
    // pg calls this once, with the plain socket or the TLS one.
    connection.attachListeners = (socket: Duplex): void => {
      this.socket = socket.on("data", (chunk: Buffer) => this.split(chunk));
    };
  }

  /** Takes out the rows of the next statement. No other statement may be under way. */
  divert(onPage: (page: RowPage) => void): void {
    this.onPage = onPage;
  }

  pause(): void {
    this.socket!.pause();
  }

  resume(): void {
    this.socket!.resume();
  }

  private split(received: Buffer): void {
    const chunk = this.partialHeader ? Buffer.concat([this.partialHeader, received]) : received;
    let passedTo = 0;
    let at = this.awaitedBytes;
    while (at + HEADER_BYTES <= chunk.length) {
      const type = chunk[at];
      const isTaken = type === DATA_ROW && this.onPage !== undefined;
      const changesTarget = this.page ? !isTaken || this.page.bytes >= PAGE_BYTES : isTaken;
      if (changesTarget) {
        this.pass(chunk.subarray(passedTo, at));
        passedTo = at;
        if (this.page) this.onPage!(this.page);
        this.page = isTaken ? { chunks: [], bytes: 0, count: 0 } : undefined;
      }
      const bytes = 1 + chunk.readUInt32BE(at + 1);
      if (this.page) {
        this.page.bytes += bytes;
        this.page.count++;
      }
      if (type === READY_FOR_QUERY) this.onPage = undefined;
      at += bytes;
    }
    const end = Math.min(at, chunk.length);
    this.awaitedBytes = at - end;
    this.partialHeader = end < chunk.length ? chunk.subarray(end) : undefined;
    this.pass(chunk.subarray(passedTo, end));
  }

  private pass(bytes: Buffer): void {
    if (bytes.length === 0) return;
    if (this.page) this.page.chunks.push(bytes);
    else this.parserInput.emit("data", bytes);
  }
}
