"""Reads the table with dlt's connectorx backend, into JSON Lines files: dlt_database.py URL FOLDER"""

import sys

import dlt
from dlt.sources.sql_database import sql_table

url, folder = sys.argv[1:]
pipeline = dlt.pipeline(
    "bench",
    destination=dlt.destinations.filesystem(f"{folder}/out"),
    dataset_name="data",
    pipelines_dir=f"{folder}/work",
)
table = sql_table(
    credentials=url.replace("postgres://", "postgresql+psycopg2://"),
    table="readings",
    incremental=dlt.sources.incremental("rev"),
    backend="connectorx",
    backend_kwargs={"conn": url},
)
pipeline.run(table, loader_file_format="jsonl")
