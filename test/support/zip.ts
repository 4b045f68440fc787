import { crc32, deflateRawSync } from "node:zlib";

function fields(...pairs) {
  return Buffer.concat(
    pairs.map(([size, value]) => {
      const bytes = Buffer.alloc(size);
      bytes.writeUIntLE(value, 0, size);
      return bytes;
    }),
  );
}

/**
 * Writes a ZIP from `{name: content}`, or from a list of `[name, content, overrides]`. The overrides give what a usual
 * writer would not: a wrong `crc`, `size` or `offset`, `flags`, a `method`, or a Unix `mode`.
 */
export function zipOf(files) {
  const [bodies, directory] = [[], []];
  let offset = 0;
  for (const [path, content, overrides = {}] of Array.isArray(files) ? files : Object.entries(files)) {
    const [name, data] = [Buffer.from(path), Buffer.from(content)];
    const { method = 8, flags = 0, crc = crc32(data), size = data.length, mode = 0o100644 } = overrides;
    const packed = method === 8 ? deflateRawSync(data) : data;
    const shared = fields([2, 20], [2, flags], [2, method], [4, 0x210000], [4, crc], [4, packed.length], [4, size]);
    const lengths = fields([2, name.length], [2, 0]);
    const place = fields([6, 0], [4, mode * 0x10000], [4, overrides.offset ?? offset]);
    directory.push(Buffer.concat([fields([4, 0x02014b50], [2, 0x314]), shared, lengths, place, name]));
    bodies.push(Buffer.concat([fields([4, 0x04034b50]), shared, lengths, name, packed]));
    offset += bodies.at(-1).length;
  }
  const listing = Buffer.concat(directory);
  const count = [2, directory.length];
  const end = fields([4, 0x06054b50], [4, 0], count, count, [4, listing.length], [4, offset], [2, 0]);
  return Buffer.concat([...bodies, listing, end]);
}
