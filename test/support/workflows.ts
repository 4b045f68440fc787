import { dueAction, moveOn, perform } from "../../src/documents/perform.js";
import { planOf } from "../../src/documents/plan.js";
import { start } from "../../src/workflows/engine.js";

export const ruleOf = (...actions) => ({ rules: [{ actions }] });

/** Takes a text through a workflow as if Tika had read it before. */
export async function through(workflow, text, { metadata, attrs, pageStarts = [], store, tools } = {}) {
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
      record: { _id: "d", file_name: "a.txt", attrs: { ...attrs }, warnings: [] },
      inherited: [],
      redacted: { steps: [], known: {} },
    },
  };
  for (moveOn(work); dueAction(work);)
    await perform(work, { pause: async () => undefined, original: async () => Buffer.from(text), ...tools });
  return { ...work, steps: work.progress.trace.map(({ rule, action, outcome }) => `${rule} ${action} ${outcome}`) };
}
