"""Converts one workload to JSON Lines with a peer: peers.py PEER WORKLOAD INPUT OUTPUT THREADS"""

import os
import sys


def duckdb_convert(workload: str, source: str, target: str, threads: int) -> None:
    import duckdb

    db = duckdb.connect(config={"threads": threads})
    db.execute("SET enable_progress_bar = false")
    reader = {
        "european": "read_csv($1, decimal_separator = ',', dateformat = '%d.%m.%Y')",
        "parquet": "read_parquet($1)",
        "jsonl": "read_json($1)",
    }.get(workload, "read_csv($1)")
    db.execute(f"COPY (FROM {reader}) TO $2 (FORMAT json)", [source, target])


def polars_convert(workload: str, source: str, target: str, threads: int) -> None:
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars

    if workload == "european":
        frame = polars.scan_csv(source, separator=";", decimal_comma=True)
        frame = frame.with_columns(polars.col("datum").str.to_date("%d.%m.%Y"))
    else:
        frame = {"parquet": polars.scan_parquet, "jsonl": polars.scan_ndjson}.get(workload, polars.scan_csv)(source)
    frame.sink_ndjson(target)


def pandas_convert(workload: str, source: str, target: str, threads: int) -> None:
    """In chunks, since whole it needs ten times the file's size."""
    import pandas
    import pyarrow.parquet

    rows = 100_000
    if workload == "parquet":
        chunks = (batch.to_pandas() for batch in pyarrow.parquet.ParquetFile(source).iter_batches(rows))
    elif workload == "jsonl":
        chunks = pandas.read_json(source, lines=True, chunksize=rows, convert_dates=False)
    elif workload == "european":
        chunks = pandas.read_csv(source, sep=";", decimal=",", parse_dates=["datum"], date_format="%d.%m.%Y", chunksize=rows)
    else:
        chunks = pandas.read_csv(source, chunksize=rows)
    with open(target, "w", encoding="utf-8") as out:
        for chunk in chunks:
            chunk.to_json(out, orient="records", lines=True, date_format="iso", force_ascii=False)


def make_parquet(workload: str, source: str, target: str, threads: int) -> None:
    import duckdb

    duckdb.execute("SET enable_progress_bar = false")
    duckdb.execute("COPY (FROM read_csv($1)) TO $2 (FORMAT parquet)", [source, target])


PEERS = {"DuckDB": duckdb_convert, "Polars": polars_convert, "pandas": pandas_convert, "make-parquet": make_parquet}
PEERS[sys.argv[1]](*sys.argv[2:5], int(sys.argv[5]))
