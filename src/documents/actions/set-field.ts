import { type Act, readField } from "../work.js";

const MAX_NAME_CHARACTERS = 4000;

export const setField: Act<"set-field"> = ({ field, value, from }, work) => {
  const copied = from === undefined ? [] : (JSON.parse(JSON.stringify(readField(work, from))) as unknown[]);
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
