import { dueAction, moveOn, perform } from "../../src/documents/workflow/perform.js";
import { planOf } from "../../src/documents/workflow/plan.js";
import { start } from "../../src/documents/workflow/rules/engine.js";

export const ruleOf = (...actions) => ({ rules: [{ actions }] });

/** Takes a text through a workflow as if Tika had read it before. */
export async function through(workflow, text, { record, metadata, attrs, pageStarts = [], store, tools } = {}) {
  const twin = {
    type: attrs?.mime_type ?? "text/plain",
    text,
    pageStarts,
    metadata: { raw: [], ...metadata },
    warnings: [],
  };
  const work = {
    ...{
      plan: await planOf(store, workflow),
      progress: start(),
      skipTypes: [],
      text: "",
      pageStarts: [],
      fields: {},
      twin,
    },
    ...{
      record: { _id: "d", file_name: "a.txt", attrs: { ...attrs }, warnings: [], ...record },
      inherited: [],
      redacted: { steps: [], known: {} },
    },
  };
  for (moveOn(work); dueAction(work);)
    await perform(work, { pause: async () => undefined, original: async () => Buffer.from(text), ...tools });
  return { ...work, steps: work.progress.trace.map(({ rule, action, outcome }) => `${rule} ${action} ${outcome}`) };
}

export const SSN = "078-05-1120";
export const TRACES = /078\D?05\D?1120|MDc4LTA1/;
export const REDACT = { type: "entities", entities: ["email", "ssn"], mode: "redact" };
export const IS_MAIL = { field: "attrs.mime_type", equals: "message/rfc822" };

/** All that MongoDB, the index and the store hold, but for the originals. */
export async function everythingIn(world) {
  const index = await fetch(`${world.env.HARVESTER_ELASTICSEARCH_URL}/${world.id}/_search?size=1000`);
  return JSON.stringify([
    await world.records(),
    await world.states(),
    await index.json(),
    await world.contents("state/"),
    await world.contents("staging/"),
  ]);
}

export const WAV = Buffer.concat([
  Buffer.from(
    "RIFF\x24\x08\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0data\0\x08\0\0",
    "latin1",
  ),
  Buffer.alloc(2048, 128),
]);
