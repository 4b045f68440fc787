import { EventEmitter } from "node:events";
import fc from "fast-check";
import { expect, test } from "vitest";
import { EventHub } from "../../src/server/event-hub.js";
import { StompSession } from "../../src/server/stomp.js";
import { unauthorized } from "../../src/server/auth.js";
import { check } from "../support/fuzz.js";

// The reference is STOMP 1.2's grammar, written out here with no use of the library that the server uses.
const ESCAPES = { "\\": "\\\\", ":": "\\c", "\n": "\\n", "\r": "\\r" };
const escaped = (text) => text.replace(/[\\:\n\r]/g, (mark) => ESCAPES[mark]);
const unescaped = (text) => text.replace(/\\./g, (pair) => Object.keys(ESCAPES).find((mark) => ESCAPES[mark] === pair));

function frameOf(command, headers, lineEnd = "\n") {
  const lines = Object.entries(headers).map(
    ([name, value]) => `${name}:${command === "CONNECT" ? value : escaped(value)}`,
  );
  return `${[command, ...lines, "", ""].join(lineEnd)}\0`;
}

function parsed(frame) {
  const [, command, lines, body] = /^(\w+)\n((?:[^\n:]+:[^\n]*\n)*)\n([^]*)\0$/.exec(frame);
  const pairs = lines
    .split("\n")
    .slice(0, -1)
    .map((line) => /([^:]+):([^]*)/.exec(line).slice(1).map(unescaped));
  return { command, headers: Object.fromEntries(pairs), body };
}

/** Sends the bytes in pieces of these sizes, then tells of one event, and gives all that came back. */
async function converse(bytes, sizes) {
  const [sent, hub] = [[], new EventHub()];
  const socket = Object.assign(new EventEmitter(), {
    OPEN: 1,
    readyState: 1,
    bufferedAmount: 0,
    send: (frame) => sent.push(String(frame)),
  });
  socket.close = () => ((socket.readyState = 3), socket.emit("close"));
  const authenticate = async (header) =>
    header === "Bearer right" ? { scopes: ["harvester:read"] } : Promise.reject(unauthorized("No"));
  new StompSession(socket, authenticate, hub);
  for (let at = 0, turn = 0; at < bytes.length; turn++)
    socket.emit("message", bytes.subarray(at, (at += sizes[turn % sizes.length])));
  await new Promise((resolve) => setImmediate(resolve));
  hub.tell({ id: "1", type: "run.started", data: { pipeline: "größe" } });
  socket.close();
  return sent.map(parsed);
}

const CONNECT = { "accept-version": "1.2", Authorization: "Bearer right" };
const sizes = fc.array(fc.integer({ min: 1, max: 60 }), { minLength: 1, maxLength: 4 });
const value = fc.string({ unit: fc.constantFrom(..."anrc:\\\n\ré😀"), minLength: 1, maxLength: 6 });

test("frames in any pieces, with any escapes, line ends and heartbeats, get the answers that the grammar gives", () =>
  check(
    fc.asyncProperty(
      fc.uniqueArray(value, { maxLength: 4 }),
      fc.constantFrom("\n", "\r\n"),
      fc.nat(2),
      sizes,
      async (ids, lineEnd, beats, pieces) => {
        const subscriptions = ids.map((id) =>
          frameOf("SUBSCRIBE", { id, destination: "/topic/runs", receipt: id }, lineEnd),
        );
        const answers = await converse(
          Buffer.from([frameOf("CONNECT", CONNECT, lineEnd), ...subscriptions].join(lineEnd.repeat(beats))),
          pieces,
        );
        expect(answers.map(({ command, headers }) => [command, headers["receipt-id"] ?? headers.subscription])).toEqual(
          [["CONNECTED", undefined], ...ids.map((id) => ["RECEIPT", id]), ...ids.map((id) => ["MESSAGE", id])],
        );
      },
    ),
    500,
  ));

test("damaged frames get well-formed answers, and no event without the token", () => {
  const damage = fc.tuple(
    fc.nat(),
    fc.nat(3),
    fc.constantFrom(
      "",
      "\0",
      "\n",
      "\r",
      ":",
      "\\",
      "\xff",
      "content-length:-1\n",
      "content-length:x\n",
      "content-length:3\n",
      "__proto__:x\n",
    ),
  );
  return check(
    fc.asyncProperty(fc.array(damage, { minLength: 1, maxLength: 4 }), sizes, async (damages, pieces) => {
      let text = frameOf("CONNECT", CONNECT) + frameOf("SUBSCRIBE", { id: "1", destination: "/topic/runs" });
      for (const [place, removed, added] of damages)
        text = [...text].toSpliced(place % text.length, removed, added).join("");
      const answers = await converse(Buffer.from(text, "latin1"), pieces);
      expect(answers.map(({ command }) => `${command} `).join("")).toMatch(
        /Bearer right/.test(text.replaceAll("\r", "")) ? /^(CONNECTED (MESSAGE )?)?(ERROR )?$/ : /^(ERROR )?$/,
      );
      expect(answers.filter(({ headers }) => headers.code === "INTERNAL")).toEqual([]);
    }),
    3000,
  );
});
