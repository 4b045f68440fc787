"""Loads the benchmark's API into JSON Lines with dlt's REST source: dlt_api.py WALK URL FOLDER"""

import sys

import dlt
from dlt.sources.rest_api import rest_api_source

walk, url, folder = sys.argv[1:]
paginator = {"type": "cursor", "cursor_path": "next", "cursor_param": "cursor"}
resource = {"name": "readings", "endpoint": {"path": "pages", "data_selector": "data", "paginator": paginator}}
if walk == "steps":
    resource["processing_steps"] = [
        {"filter": lambda row: row["voltage"] > 224},
        {"map": lambda row: {"id": row["id"], "site": row["site"].upper(), "wh": row["kwh"] * 1000}},
    ]
if walk == "incremental":
    resource["primary_key"] = "id"
    resource["endpoint"]["incremental"] = {"cursor_path": "updated_at", "start_param": "since"}
source = rest_api_source({"client": {"base_url": url}, "resources": [resource]})
pipeline = dlt.pipeline("bench", f"{folder}/work", destination=dlt.destinations.filesystem(f"{folder}/out"))
pipeline.run(source, loader_file_format="jsonl")
print(pipeline.last_trace.last_normalize_info.row_counts.get("readings", 0))
