import { readFileSync } from "node:fs";
import { join } from "node:path";

export const MODEL_FILES = ["config.json", "preprocessor_config.json", "vocab.json", "model.safetensors"];

const SIZES =
  "vocab_size max_source_positions d_model encoder_attention_heads encoder_layers max_target_positions d_model decoder_attention_heads decoder_layers num_mel_bins".split(
    " ",
  );
const MAGIC = 0x67676d6c;
/** From the names in Transformers to those in whisper.cpp, in order. */
const RENAMES: [RegExp, string][] = [
  [/^model\./, ""],
  [/^encoder\.layer_norm/, "encoder.ln_post"],
  [/^decoder\.layer_norm/, "decoder.ln"],
  [/embed_positions\.weight/, "positional_embedding"],
  [/embed_tokens/, "token_embedding"],
  [/\.layers\./, ".blocks."],
  [/self_attn/, "attn"],
  [/encoder_attn/, "cross_attn"],
  [/attn_layer_norm/, "attn_ln"],
  [/final_layer_norm/, "mlp_ln"],
  [/q_proj/, "query"],
  [/k_proj/, "key"],
  [/v_proj/, "value"],
  [/out_proj/, "out"],
  [/fc1/, "mlp.0"],
  [/fc2/, "mlp.2"],
];

const ints = (...values: number[]): Buffer => Buffer.from(new Int32Array(values).buffer);

/** Turns OpenAI's published weights, in `folder`, into the file that whisper.cpp loads. */
export function ggmlModel(folder: string): Buffer {
  const json = <T>(name: string): T => JSON.parse(readFileSync(join(folder, name), "utf8")) as T;
  const config = json<Record<string, number>>("config.json");
  const filters = json<{ mel_filters: number[][] }>("preprocessor_config.json").mel_filters;
  const tokens = Object.entries(json<Record<string, number>>("vocab.json")).sort(([, a], [, b]) => a - b);
  return Buffer.concat([
    ints(MAGIC, ...SIZES.map((name) => config[name]!), 1, filters.length, filters[0]!.length),
    Buffer.from(new Float32Array(filters.flat()).buffer),
    ints(tokens.length),
    ...tokens.map(([token]) => bytesOfToken(token)).flatMap((bytes) => [ints(bytes.length), bytes]),
    ...tensorsOf(readFileSync(join(folder, "model.safetensors"))),
  ]);
}

/** The vocabulary spells each byte that cannot be printed as a character from 256 on. */
const UNPRINTABLE = Array.from({ length: 256 }, (_, byte) => byte).filter(
  (byte) => byte <= 32 || (byte >= 127 && byte <= 160) || byte === 173,
);

function bytesOfToken(token: string): Buffer {
  return Buffer.from([...token].map((letter) => UNPRINTABLE[letter.charCodeAt(0) - 256] ?? letter.charCodeAt(0)));
}

function* tensorsOf(file: Buffer): Generator<Buffer> {
  const dataAt = 8 + Number(file.readBigUInt64LE());
  const header = JSON.parse(file.toString("utf8", 8, dataAt)) as Record<
    string,
    { shape: number[]; data_offsets: [number, number] }
  >;
  for (const [given, { shape, data_offsets }] of Object.entries(header)) {
    if (!given.startsWith("model.")) continue;
    const name = RENAMES.reduce((text, [from, to]) => text.replace(from, to), given);
    const floats = new Uint8Array(file.subarray(dataAt + data_offsets[0], dataAt + data_offsets[1])).buffer;
    const isHalved = shape.length > 1 && !name.endsWith("positional_embedding");
    const dimensions = /conv\d\.bias/.test(name) ? [1, ...shape] : shape.toReversed();
    yield* [ints(dimensions.length, name.length, Number(isHalved), ...dimensions), Buffer.from(name)];
    yield Buffer.from(isHalved ? Uint16Array.from(new Float32Array(floats), halfOf).buffer : floats);
  }
}

/** The bits of a 16-bit float. Node 20 has no `Float16Array`. */
function halfOf(value: number): number {
  const size = Math.abs(value);
  const exponent = Math.max(-14, Math.floor(Math.log2(size)));
  return (value < 0 ? 0x8000 : 0) + ((exponent + 14) << 10) + Math.round(size * 2 ** (10 - exponent));
}
