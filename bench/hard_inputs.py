"""Writes the Parquet files of `npm run bench:inputs` into a folder."""

import sys

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def lists_of(values, length):
    return pa.ListArray.from_arrays(pa.array(range(0, len(values) + 1, length), pa.int32()), values)


def write(name, table, **options):
    pq.write_table(table, f"{sys.argv[1]}/{name}", row_group_size=len(table), **options)


vectors = lists_of(pc.random(57_000 * 384, initializer=1).cast(pa.float32(), safe=False), 384)
write("vectors.parquet", pa.table({"id": range(len(vectors)), "embedding": vectors}))

write("lists.parquet", pa.table({"flags": lists_of(pa.repeat(pa.scalar(0, pa.int8()), 200_000_000), 1000)}))

# Ten million rows of one text of 100 kB.
text = pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int8()), 10_000_000), ["x" * 100_000])
write("expands.parquet", pa.table({"text": text}), compression="zstd", write_statistics=False, store_schema=False)
