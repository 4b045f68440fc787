import { excerptsOf, scrubberOf } from "../matchers.js";
import { MAX_NAME_CHARACTERS } from "../record.js";
import { type Act, readField, type Work } from "../work.js";

export const setField: Act<"set-field"> = ({ field, value, from }, work) => {
  const copied = from === undefined ? [] : copyOf(from, work);
  const given = (from === undefined ? value : copied.length > 1 ? copied : copied[0]) ?? undefined;
  const [name = "", key] = field.replace(/^fields\./, "").split(".");
  if (key) {
    const text =
      given === undefined
        ? undefined
        : [given]
            .flat()
            .map((item) => (typeof item === "string" ? item : JSON.stringify(item)))
            .join("; ");
    work.record.metadata = { raw: [], ...work.record.metadata, [key]: text?.slice(0, MAX_NAME_CHARACTERS) };
    work.isAltered = true;
  } else if (given === undefined) delete work.fields[name];
  else work.fields[name] = given;
  return `${field} is ${given === undefined ? "cleared" : "set"}`;
};

function copyOf(field: string, work: Work): unknown[] {
  if (/^(document\.)?content$/.test(field)) return excerptsOf(work, [{ start: 0, end: work.text.length }]);
  // An upload's own name is never redacted, and a copy of it must be.
  const scrub = /^(file_name|attrs\.name)$/.test(field) ? scrubberOf(work.plan, work.redacted.known) : undefined;
  return JSON.parse(JSON.stringify(readField(work, field)), (_, value: unknown) =>
    scrub && typeof value === "string" ? scrub(value) : value,
  ) as unknown[];
}
