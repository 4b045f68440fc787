import { codecOf, type TextChange } from "../secret-spellings.js";
import { ReplyBody } from "./reply-body.js";

const CUTS_TRIED = 64;

/** A piece of a body, as it came and redacted. The two are the same buffer if it holds no secret. */
interface Piece {
  original: Buffer;
  redacted: Buffer;
}

/** Applies `change` to a body's text, a piece at a time. Gives the same body if nothing changes. */
export async function redactBody(body: ReplyBody, { change, reach }: TextChange): Promise<ReplyBody> {
  const codec = codecOf(await body.head(64), body.size);
  const redact = (bytes: Buffer): Buffer => codec(bytes, change);
  const { bytes } = body;
  if (bytes) {
    const redacted = redact(bytes);
    return redacted === bytes ? body : ReplyBody.from([redacted]);
  }

  // Nearly every body is free of secrets, so the copy starts only once one is found.
  const pieces = piecesOf(body, redact, 2 * reach);
  let cleanBytes = 0;
  async function* copyFrom(first: Buffer): AsyncGenerator<Buffer> {
    yield* body.chunks(0, cleanBytes);
    yield first;
    for await (const { redacted } of pieces) yield redacted;
  }
  for await (const { original, redacted } of pieces) {
    if (redacted !== original) return await ReplyBody.from(copyFrom(redacted));
    cleanBytes += original.length;
  }
  return body;
}

async function* piecesOf(body: ReplyBody, redact: (bytes: Buffer) => Buffer, margin: number): AsyncGenerator<Piece> {
  let rest = Buffer.alloc(0);
  for await (const chunk of body.chunks()) {
    rest = Buffer.concat([rest, chunk]);
    const cut = harmlessCut(rest, redact, margin);
    if (cut === undefined) continue;
    const original = rest.subarray(0, cut);
    rest = rest.subarray(cut);
    yield { original, redacted: redact(original) };
  }
  yield { original: rest, redacted: redact(rest) };
}

/** A place near the end at which a cut neither splits a secret nor makes one appear. It is even, as UTF-16 needs. */
function harmlessCut(bytes: Buffer, redact: (bytes: Buffer) => Buffer, margin: number): number | undefined {
  let cut = bytes.length - margin;
  for (let tries = 1; tries <= CUTS_TRIED && cut >= margin; tries++) {
    const before = redact(bytes.subarray(cut - margin, cut));
    const after = redact(bytes.subarray(cut, cut + margin));
    const uncut = redact(bytes.subarray(cut - margin, cut + margin));
    if (cut % 2 === 0 && Buffer.concat([before, after]).equals(uncut)) return cut;
    cut -= tries;
  }
  return undefined;
}
