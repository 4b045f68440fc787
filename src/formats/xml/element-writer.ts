import { LIMITS } from "../../lib/limits.js";
import { recordTooLarge } from "../read-context.js";
import { joinIfMany, TextList } from "../text-list.js";
import type { Shape } from "./shapes.js";

interface Frame {
  shape: Shape;
  attributes: string;
  children?: Map<Shape, TextList>;
  /** Where this element's text, and its descendants', starts in `texts`. */
  firstText: number;
  /** Where the part of that text starts that is still in small pieces. */
  looseText: number;
  hasOwnWords: boolean;
  isNil: boolean;
}

/** Builds one record's JSON from its elements. */
export class ElementWriter {
  private readonly frames: Frame[] = [];
  private texts: string[] = [];

  /** `attributes` are JSON members, each after a comma. */
  open(shape: Shape, attributes: string, isNil: boolean): void {
    this.frames.push({
      shape,
      attributes,
      children: undefined,
      firstText: this.texts.length,
      looseText: this.texts.length,
      hasOwnWords: false,
      isNil,
    });
  }

  text(text: string): void {
    const frame = this.frames.at(-1)!;
    frame.hasOwnWords ||= text.charCodeAt(0) > 0x20 || /[^ \t\r\n]/.test(text);
    this.texts.push(text);
  }

  /** Returns the record when the outermost element closes. */
  close(line: number): string | undefined {
    const frame = this.frames.pop()!;
    const parent = this.frames.at(-1);
    const json = this.valueOf(frame, frame.shape.object || !parent);
    // Mixed content repeats its words at every level, so the output can outgrow the input.
    if (json.length > 2 * LIMITS.recordBytes)
      throw recordTooLarge(`on line ${line}`, "Set source.records_path to a smaller element.");
    if (!parent) {
      this.texts = [];
      return json;
    }
    parent.children ??= new Map();
    let siblings = parent.children.get(frame.shape);
    if (!siblings) parent.children.set(frame.shape, (siblings = new TextList(",")));
    siblings.add(json);
    parent.looseText = joinIfMany(this.texts, parent.looseText, "");
    return undefined;
  }

  private valueOf(frame: Frame, isObject: boolean): string {
    // An element that says it is nil and has content keeps its content.
    if (frame.isNil && !frame.hasOwnWords && !frame.children)
      return frame.attributes === "" ? "null" : `{${frame.attributes.slice(1)},"#text":null}`;
    return isObject ? this.objectOf(frame) : this.textOf(frame);
  }

  private textOf({ firstText }: Frame): string {
    const { texts } = this;
    return jsonOf(texts.length === firstText + 1 ? texts[firstText]! : texts.slice(firstText).join(""));
  }

  private objectOf(frame: Frame): string {
    let members = frame.attributes;
    // White space is only indentation if elements at this path have children anywhere. Otherwise it is a value.
    const isValue = frame.shape.children.size === 0 && this.texts.length > frame.firstText;
    if (frame.hasOwnWords || isValue) members += `,"#text":${this.textOf(frame)}`;
    for (const [{ key, array }, siblings] of frame.children ?? []) {
      const json = siblings.toString();
      members += array ? `,${key}[${json}]` : `,${key}${json}`;
    }
    return `{${members.slice(1)}}`;
  }
}

/** Like `JSON.stringify`, but faster for the many short strings that need no escaping. */
export function jsonOf(text: string): string {
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code < 0x20 || code === 0x22 || code === 0x5c) return JSON.stringify(text);
  }
  return `"${text}"`;
}
