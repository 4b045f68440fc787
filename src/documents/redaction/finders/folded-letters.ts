/** For each ASCII spelling, the letters that the search index folds to it but Unicode decomposition does not. */
const LETTERS: Record<string, string> = {
  a: "ẚəⱥɐɚᴀᶏᶕ",
  aa: "ꜳ",
  ae: "æᴁᴂ",
  ao: "ꜵ",
  au: "ꜷ",
  av: "ꜹꜻ",
  ay: "ꜽ",
  b: "ƀɓƃʙᴃᵬᶀ",
  c: "ƈȼɕʗᴄↄꜿ",
  d: "ðđɖɗƌȡᴅᴆᵭᶁᶑꝺ",
  db: "ȸ",
  dz: "ʣʥ",
  e: "ǝɛɇɘɜɝɞʚᴇᴈᶒᶓᶔⱸⱻ",
  f: "ƒᵮᶂẛꜰꝼꟻ",
  g: "ɠǥɡɢʛᵷᵹᶃꝿ",
  h: "ħɥɦʜʮʯⱨⱶ",
  hv: "ƕ",
  i: "ɨɪᴉᵻᵼᶖꟾ",
  j: "ȷɉɟʄʝᴊ",
  k: "ƙʞᴋᶄⱪꝁꝃꝅ",
  l: "ŀłƚȴɫɬɭʟᴌᶅⱡꝇꝉꞁ",
  ll: "ỻ",
  ls: "ʪ",
  lz: "ʫ",
  m: "ɯɰɱᴍᵯᶆꟽꟿ",
  n: "ŉŋɲƞȵɳɴᴎᵰᶇ",
  o: "øɔɵᴏᴐᴖᴗᶗⱺꝋꝍ",
  oe: "œɶᴔ",
  oo: "ꝏ",
  ou: "ȣᴕ",
  p: "ƥᴘᵱᵽᶈꝑꝓꝕꟼ",
  q: "ĸɋʠꝗꝙ",
  qp: "ȹ",
  r: "ʀɍɼɽɾɿʁᴙᴚᵲᵳᶉꝛꞃ",
  s: "ȿʂᵴᶊẜẝꜱꞅ",
  ss: "ß",
  t: "ŧƫƭʈȶⱦʇᴛᵵ",
  tc: "ʨ",
  th: "þᵺꝧ",
  ts: "ʦ",
  tz: "ꜩ",
  u: "ʉᴜᵾᶙ",
  ue: "ᵫ",
  v: "ʋʌᴠᶌⱱⱴꝟ",
  vy: "ꝡ",
  w: "ƿʍᴡⱳ",
  x: "ᶍ",
  y: "ƴɏʎʏỿ",
  z: "ƶȝȥɀʐʑᴢᵶᶎⱬꝣ",
};

const ASCII_OF = new Map(
  Object.entries(LETTERS).flatMap(([ascii, letters]) => [...letters].map((letter) => [letter, ascii] as const)),
);
const LETTER = new RegExp(`[${[...ASCII_OF.keys()].join("")}]`, "gu");

function withAsciiLetters(word: string): string {
  return word.replace(LETTER, (letter) => ASCII_OF.get(letter)!);
}

/** Two words that the index takes for the same have the same folded form: `Søren` and `SOREN`, `Straße` and `strasse`. */
export function folded(word: string): string {
  if (/^\w*$/.test(word)) return word.toLowerCase();
  const bare = withAsciiLetters(word.toLowerCase()).normalize("NFKD").replace(/\p{M}/gu, "");
  return withAsciiLetters(bare.toUpperCase().toLowerCase());
}
