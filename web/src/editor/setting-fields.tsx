import type { ReactNode } from "react";
import type { Problem } from "../api/types.js";
import { kindOf } from "../pipelines/describe.js";
import { Field } from "../ui/field.js";
import { wordsOf } from "../ui/json-editor.js";
import { readConfig, valueIn, withValue } from "./config-text.js";
import { type Group, type Setting, settingsOf } from "./settings.js";

export interface FormState {
  text: string;
  /** Those to show at their fields. */
  problems: Problem[];
  onChange: (text: string) => void;
}

/** Keys whose value says which others their object may have. */
const SWITCH = /\.(type|mechanism)$/;

export function faultAt(problems: Problem[], at: string): string | undefined {
  const problem = problems.find(({ path = "" }) => path === at || path.startsWith(`${at}[`));
  if (!problem) return undefined;
  return `${wordsOf(problem).replace(at, "This").replace(/\.?$/, ".")} ${problem.hint}`;
}

export function SettingFields({
  group,
  form: { text, problems, onChange },
}: {
  group: Group;
  form: FormState;
}): ReactNode {
  const config = readConfig(text) ?? {};
  return settingsOf(kindOf(config), config, group).map((setting) => {
    const { at, holds, when, ...look } = setting;
    const value = shownValue(valueIn(config, at));
    return (
      <Field
        key={at}
        {...look}
        // A date field cannot show a time.
        type={holds === "day" && /^[\d-]*$/.test(value) ? "date" : "text"}
        value={value}
        fault={faultAt(problems, at)}
        onChange={(typed) => onChange(withTyped(text, setting, typed))}
      />
    );
  });
}

function shownValue(value: unknown): string {
  if (typeof value === "string") return value;
  return Array.isArray(value) ? value.join(",") : (JSON.stringify(value) ?? "");
}

/** What the change hides is removed too, so that nothing unseen stays in the config. */
function withTyped(text: string, { at, holds }: Setting, typed: string): string {
  if (typed === "" && SWITCH.test(at)) return withValue(text, at.replace(SWITCH, ""), undefined);
  const value =
    holds === "flag" ? typed === "true" : holds === "number" && /^\d{1,15}$/.test(typed) ? Number(typed) : typed;
  return withoutHidden(text, withValue(text, at, typed === "" ? undefined : value));
}

export function withoutHidden(before: string, after: string): string {
  const [earlier = [], now = []] = [before, after]
    .map(readConfig)
    .map((config = {}) => settingsOf(kindOf(config), config).map(({ at }) => at));
  return earlier.filter((at) => !now.includes(at)).reduce((text, at) => withValue(text, at, undefined), after);
}
