"""Reads the table as dlt does by default, into JSON Lines files. Prints the count."""

import sys

import dlt
from dlt.sources.sql_database import sql_table

url, folder = sys.argv[1:]
pipeline = dlt.pipeline(
    "bench", destination=dlt.destinations.filesystem(f"{folder}/out"), pipelines_dir=f"{folder}/work"
)
table = sql_table(
    credentials=url.replace("postgres://", "postgresql+psycopg2://"),
    table="readings",
    incremental=dlt.sources.incremental("rev"),
)
pipeline.run(table)
print(pipeline.last_trace.last_normalize_info.row_counts["readings"])
