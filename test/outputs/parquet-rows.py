"""Prints the rows of each Parquet file as pyarrow reads them, one line for each file. Typed values become {"$kind": text}."""

import datetime
import decimal
import json
import sys

import pyarrow as pa
import pyarrow.parquet as pq


def shown(value, kind):
    if value is None or isinstance(value, (bool, str)):
        return value
    if pa.types.is_struct(kind):
        return {field.name: shown(value[field.name], field.type) for field in kind}
    if pa.types.is_map(kind):
        return [[key, shown(item, kind.item_type)] for key, item in value]
    if pa.types.is_list(kind):
        return [shown(item, kind.value_type) for item in value]
    if isinstance(value, datetime.date):
        return {"$time": value.isoformat()}
    return {"$number": format(decimal.Decimal(value), "f")}


def bounds_hold(file):
    """Whether each flat column's statistics enclose its values, and count its nulls."""
    for index in range(file.num_row_groups):
        table = file.read_row_group(index)
        for chunk in map(file.metadata.row_group(index).column, range(file.metadata.num_columns)):
            if chunk.path_in_schema not in table.column_names:
                continue
            column = table[chunk.path_in_schema]
            values = column.drop_null().to_pylist()
            statistics = chunk.statistics
            if statistics.null_count != column.null_count:
                return False
            if values and not (statistics.min <= min(values) and max(values) <= statistics.max):
                return False
    return True


for path in sys.argv[1:]:
    file = pq.ParquetFile(path)
    rows = [shown(row, pa.struct(file.schema_arrow)) for row in file.read().to_pylist()]
    print(json.dumps({"rows": rows, "boundsHold": bounds_hold(file)}))
