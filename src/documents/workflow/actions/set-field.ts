import { excerptsOf } from "../../redaction/matchers.js";
import { nameRedactorOf, withRedactedNames } from "../../redaction/names.js";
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
    work.record.metadata = { raw: [], ...work.record.metadata, [key]: text };
    work.isAltered = true;
  } else if (given === undefined) delete work.fields[name];
  else work.fields[name] = given;
  return `${field} is ${given === undefined ? "cleared" : "set"}`;
};

function copyOf(field: string, work: Work): unknown[] {
  if (/^(document\.)?content$/.test(field)) return excerptsOf(work, [{ start: 0, end: work.text.length }]);
  const record = withRedactedNames(work.record, nameRedactorOf([work.plan], work.redacted.known));
  return JSON.parse(JSON.stringify(readField({ ...work, record }, field))) as unknown[];
}
