import { strFromU8, unzipSync } from "fflate";
import type { Parsed } from "../../clients/tika.js";
import { MIB } from "../../lib/limits.js";
import { typeOf, valuesOf } from "./parsed.js";

// Tika's streaming reader of PowerPoint files gives the slides in the alphabetical order of their relationship ids, in
// which rId10 comes before rId2. Its other reader gives them in the order of the show.

const PRESENTATION = /^application\/vnd\.(?:openxmlformats-officedocument\.presentationml|ms-powerpoint\.)/;
const SLIDE_START = /(?=<div class="slide-content">)/;
/** Only the other reader writes this, after every slide. */
const MASTER = '<div class="slide-master-content"';
const AFTER_SLIDES = /<div class="package-entry"|<\/body>|$/;
const SLIDE_LIST = "ppt/presentation.xml";
const RELATIONSHIPS = "ppt/_rels/presentation.xml.rels";
const MAX_PART_BYTES = 8 * MIB;

/** What Tika made of any other kind of file is returned as it is. */
export function withSlidesInOrder(all: Parsed[], file: Buffer): Parsed[] {
  return PRESENTATION.test(typeOf(all[0]!)) ? all.with(0, reordered(all[0]!, file)) : all;
}

function reordered(parsed: Parsed, file: Buffer): Parsed {
  const [head, ...slides] = valuesOf(parsed, "X-TIKA:content").join("").split(SLIDE_START);
  if (slides.length < 2 || slides.every((slide) => slide.includes(MASTER))) return parsed;
  const places = placesInShow(file);
  if (places.length !== slides.length) return parsed;
  const last = slides.pop()!;
  const end = last.search(AFTER_SLIDES);
  slides.push(last.slice(0, end));
  const ordered = slides.map((xhtml, i) => ({ xhtml, place: places[i]! })).sort((a, b) => a.place - b.place);
  return { ...parsed, "X-TIKA:content": head! + ordered.map(({ xhtml }) => xhtml).join("") + last.slice(end) };
}

/** Each slide's place in the show, in the order of the ids. A slide that the show lacks comes last. */
function placesInShow(file: Buffer): number[] {
  const [list, relationships] = readParts(file, [SLIDE_LIST, RELATIONSHIPS]);
  const shown = list!.matchAll(/<(?:\w+:)?sldId\s[^<>]*?\w:id\s*=\s*["']([^"']+)/g);
  const places = new Map(Array.from(shown, ([, id], place) => [id, place]));
  return (relationships!.match(/<(?:\w+:)?Relationship\s[^<>]*>/g) ?? [])
    .filter((tag) => /\/relationships\/slide["']/.test(tag))
    .map((tag) => /\sId\s*=\s*["']([^"']+)/.exec(tag)?.[1])
    .sort()
    .map((id) => places.get(id) ?? places.size);
}

/** The parts of a damaged file are empty. */
function readParts(file: Buffer, names: string[]): string[] {
  try {
    const parts = unzipSync(file, {
      filter: ({ name, originalSize }) => names.includes(name) && originalSize <= MAX_PART_BYTES,
    });
    return names.map((name) => strFromU8(parts[name] ?? new Uint8Array()));
  } catch {
    return names.map(() => "");
  }
}
