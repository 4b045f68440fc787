"""Loads each parent's pages into JSON Lines with a parallel transformer of dlt: dlt_fan_out.py URL FOLDER"""

import sys

import dlt
from dlt.sources.helpers.rest_client import RESTClient
from dlt.sources.helpers.rest_client.paginators import JSONResponseCursorPaginator, SinglePagePaginator

url, folder = sys.argv[1:]
client = RESTClient(url, data_selector="data")


@dlt.resource(selected=False)
def parents():
    for page in client.paginate("parents", paginator=SinglePagePaginator()):
        # dlt runs one call of the transformer for each thing that is yielded, so a whole page would get one thread.
        yield from page


@dlt.transformer(data_from=parents, parallelized=True)
def readings(parent):
    paginator = JSONResponseCursorPaginator(cursor_path="next", cursor_param="cursor")
    yield from client.paginate("readings", params={"parent": parent["id"]}, paginator=paginator)


pipeline = dlt.pipeline("bench", f"{folder}/work", destination=dlt.destinations.filesystem(f"{folder}/out"))
pipeline.run(readings, loader_file_format="jsonl")
print(pipeline.last_trace.last_normalize_info.row_counts.get("readings", 0))
