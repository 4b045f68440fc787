import {
  compact,
  fieldOf,
  MAX_FIELDS,
  type NumberSchema,
  objectOf,
  type ObjectSchema,
  type RecordSchema,
  type StringSchema,
  type ValueSchema,
  valuesOf,
  widen,
  widenNumber,
  widenString,
} from "../../schema/stored/record-schema.js";
import { numberSchemaOf, stringSchemaOf } from "./scalars.js";

/** The schema of whole lines of valid JSON. This is the reference form, which states every rule. */
export function schemaOfLines(lines: Buffer): RecordSchema {
  const records = new Place();
  new Reader(lines.toString()).readAll(records);
  return records.schema();
}

interface Member {
  place: Place;
  /** How many objects had the key, and the number of the last. A key may be repeated in one object. */
  count: number;
  lastObject: number;
}

/** Collects the values at one place in the records. */
class Place {
  null?: true;
  boolean?: true;
  number?: NumberSchema;
  string?: StringSchema;
  items?: Place;
  objects = 0;
  private members?: Map<string, Member>;
  /** The values of the keys past `MAX_FIELDS`. */
  private others?: Place;

  /** The place of this key's value in the current object. */
  member(name: string): Place {
    this.members ??= new Map();
    let member = this.members.get(name);
    if (!member && this.members.size > MAX_FIELDS) return (this.others ??= new Place());
    if (!member) {
      member = { place: new Place(), count: 0, lastObject: 0 };
      this.members.set(name, member);
    }
    if (member.lastObject !== this.objects) member.count++;
    member.lastObject = this.objects;
    return member.place;
  }

  schema(): ValueSchema {
    return compact({
      null: this.null,
      boolean: this.boolean,
      number: this.number,
      string: this.string,
      array: this.items && { items: this.items.schema() },
      object: this.objects > 0 ? this.objectSchema() : undefined,
    });
  }

  private objectSchema(): ObjectSchema {
    const members = [...(this.members ?? [])];
    const object = objectOf(
      members.map(([name, { place, count }]) => fieldOf(name, place.schema(), count < this.objects)),
    );
    return this.others ? { values: widen(valuesOf(object), this.others.schema()) } : object;
  }
}

const NUMBER = /[-+.\deE]+/y;
/** The text is valid, so commas and colons tell no more than spaces do. */
const SEPARATORS = " \t\r\n,:";

class Reader {
  private at = 0;

  constructor(private readonly text: string) {}

  readAll(place: Place): void {
    while (this.next() !== undefined) this.readValue(place);
  }

  private next(): string | undefined {
    while (this.at < this.text.length && SEPARATORS.includes(this.text[this.at]!)) this.at++;
    return this.text[this.at];
  }

  private readValue(place: Place): void {
    switch (this.next()) {
      case "{":
        this.at++;
        place.objects++;
        while (this.next() === '"') this.readValue(place.member(this.readKey()));
        this.at++;
        return;
      case "[":
        this.at++;
        place.items ??= new Place();
        while (this.next() !== "]") this.readValue(place.items);
        this.at++;
        return;
      case '"':
        return this.readString(place);
      case "n":
        place.null = true;
        this.at += "null".length;
        return;
      case "t":
        place.boolean = true;
        this.at += "true".length;
        return;
      case "f":
        place.boolean = true;
        this.at += "false".length;
        return;
      default:
        return this.readNumber(place);
    }
  }

  /** Parsing makes a copy, where a slice would keep the whole text in memory. */
  private readKey(): string {
    return JSON.parse(this.readQuoted()) as string;
  }

  private readString(place: Place): void {
    const quoted = this.readQuoted();
    if (place.string?.text) return;
    const seen = stringSchemaOf(quoted.slice(1, -1));
    place.string = place.string ? widenString(place.string, seen) : seen;
  }

  private readNumber(place: Place): void {
    NUMBER.lastIndex = this.at;
    const text = NUMBER.exec(this.text)?.[0];
    if (text === undefined) throw new Error("a record is not valid JSON");
    this.at += text.length;
    const seen = numberSchemaOf(text);
    place.number = place.number ? widenNumber(place.number, seen) : seen;
  }

  private readQuoted(): string {
    const { text } = this;
    const start = this.at++;
    while (this.at < text.length && text[this.at] !== '"') this.at += text[this.at] === "\\" ? 2 : 1;
    return text.slice(start, ++this.at);
  }
}
