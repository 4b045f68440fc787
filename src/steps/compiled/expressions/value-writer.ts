import { CLOSE_BRACKET, COLON, COMMA, OPEN_BRACKET } from "../../../formats/ascii.js";
import * as layout from "../../../formats/json/index-layout.js";
import type { JsonNode, LazyRecord } from "../../../formats/json/lazy-record.js";
import type { StepOutput } from "../step-output.js";
import { digitsOf, type Exact, Fraction, placesOf, textOfExact } from "./fractions.js";
import { type Evaluation, Members, type Value } from "./values.js";

const { ARRAY, ESCAPED, NUMBER, OBJECT, RESPELT_KEY, SPECIAL_KEY, STRING } = layout;

/** The reference spells strings and keys anew, and may reorder keys. For most values, that changes nothing. */
export function isWrittenAsItIs(record: LazyRecord, node: JsonNode): boolean {
  return (record.flagsOf(node) & (ESCAPED | RESPELT_KEY | SPECIAL_KEY)) === 0;
}

/** Writes values as the reference's `jsonOf` does. */
export class ValueWriter {
  constructor(
    private readonly evaluation: Evaluation,
    private readonly out: StepOutput,
  ) {}

  write(value: Value): void {
    const { evaluation, out } = this;
    if (typeof value === "number" && isWrittenAsItIs(evaluation.record, value)) {
      const start = out.at;
      out.copyValue(value);
      evaluation.spend((out.at - start) >> 5);
    } else if (value instanceof Fraction) {
      this.writeNumber(value);
    } else {
      this.writeAnew(value);
    }
  }

  private writeAnew(value: Value): void {
    switch (this.evaluation.kindOf(value)) {
      case NUMBER:
        return this.writeNumber(value as Exact);
      case STRING:
        return this.out.string(this.evaluation.text(value));
      case ARRAY:
        return this.writeItems(value);
      case OBJECT:
        return this.writeMembers(value);
      default:
        return this.out.json(value === true ? "true" : value === false ? "false" : "null");
    }
  }

  private writeNumber(value: Exact): void {
    const places = value instanceof Fraction ? placesOf(value) : -1;
    if (places < 0) this.out.json(textOfExact(value));
    else this.out.decimal(digitsOf(value as Fraction, places), places);
  }

  private writeItems(list: Value): void {
    const { out } = this;
    const items = this.evaluation.items(list);
    out.byte(OPEN_BRACKET);
    for (let i = 0; i < items.length; i++) {
      if (i > 0) out.byte(COMMA);
      this.write(items[i]);
    }
    out.byte(CLOSE_BRACKET);
  }

  private writeMembers(object: Value): void {
    const { evaluation, out } = this;
    const start = out.at;
    if (object instanceof Members && object.labels) {
      const { labels, values } = object;
      for (let i = 0; i < values.length; i++) {
        const label = labels[i]!;
        evaluation.spend(1 + ((label.end - label.start) >> 5));
        if (values[i] === undefined) continue;
        out.copyConstant(label);
        this.write(values[i]);
      }
    } else {
      for (const [name, value] of evaluation.entries(object)) {
        out.byte(COMMA);
        this.write(name);
        out.byte(COLON);
        this.write(value);
      }
    }
    out.closeObject(start);
  }
}
