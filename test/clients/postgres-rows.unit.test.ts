import { EventEmitter } from "node:events";
import { expect, test } from "vitest";
import { RowTap } from "../../src/clients/postgres-rows.js";

function message(type, body = "") {
  const bytes = Buffer.from(`${type}....${body}`);
  bytes.writeUInt32BE(bytes.length - 1, 1);
  return bytes;
}

test("one statement's rows are taken out whole, and all else is passed on, wherever the stream is cut", () => {
  const rows = [message("D", "Z"), message("D", "DDDDDDDDDDDD"), message("D", "last")];
  const notice = message("N", "D");
  const rest = [message("s"), message("Z", "T"), message("D", "of the next statement"), message("Z", "T")];
  const stream = Buffer.concat([message("2"), rows[0], rows[1], notice, rows[2], ...rest]);
  for (let size = 1; size <= stream.length; size++) {
    const passed = [];
    const pages = [];
    const socket = new EventEmitter();
    const connection = { attachListeners: (input) => input.on("data", (bytes) => passed.push(bytes)) };
    new RowTap({ connection }).divert((page) => pages.push({ ...page, chunks: Buffer.concat(page.chunks) }));
    connection.attachListeners(socket);
    for (let at = 0; at < stream.length; at += size) socket.emit("data", stream.subarray(at, at + size));
    expect(Buffer.concat(passed)).toEqual(Buffer.concat([message("2"), notice, ...rest]));
    expect(pages).toEqual([
      { chunks: Buffer.concat([rows[0], rows[1]]), bytes: 23, count: 2 },
      { chunks: rows[2], bytes: 9, count: 1 },
    ]);
  }
});
