"""Writes the Parquet samples beside it. Needs pyarrow, pandas and fastparquet."""

import os
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

os.chdir(os.path.dirname(os.path.abspath(__file__)))
SMALL = {"write_statistics": False}

waits = pd.to_timedelta(["90s", "-1.5s", None])
times = pd.to_datetime(["2026-03-29 00:59:59", "2026-03-29 01:00:00", None], utc=True).as_unit("us")

frame = pd.DataFrame(
    {
        "wait": waits,
        "month": pd.PeriodIndex(["2026-01", "1969-12", None], freq="M"),
        "at": times.tz_convert("Europe/Berlin"),
        "band": pd.IntervalIndex.from_tuples([(0, 5), (5, 10), None], closed="left"),
        "kind": pd.Categorical(waits),
    },
    index=pd.RangeIndex(9007199254740993, 9007199254740999, 2, name="meter"),
)
frame.to_parquet("pandas.parquet", row_group_size=2, **SMALL)
frame[["wait", "at"]].reset_index(drop=True).to_parquet("fastparquet.parquet", engine="fastparquet")

# Each period stands beside the text that pandas prints for it.
periods = {}
for frequency in "Y Y-MAR Q Q-JAN M 2M W W-WED B D h 15min s ms us ns".split():
    index = pd.PeriodIndex([pd.Period(at, frequency) for at in ["2026-01-15 10:20:30.123456789", "1969-12-26"]])
    periods[frequency] = index
    periods[f"{frequency} printed"] = [str(period) for period in index]
pd.DataFrame(periods).to_parquet("periods.parquet", **SMALL)

instant = 1782907200  # 2026-07-01T12:00:00Z
table = pa.table(
    {
        "s": pa.array([90], pa.duration("s")),
        "ms": pa.array([100], pa.duration("ms")),
        "ns": pa.array([2**63 - 1], pa.duration("ns")),
        "zero": pa.array([0], pa.duration("us")),
        "laps": pa.array([[1500, None]], pa.large_list(pa.duration("ms"))),
        "trip": pa.array([{"n": 7, "took": 7}], pa.struct([("n", pa.int64()), ("took", pa.duration("ms"))])),
        "stops": pa.array([[("a", 2000)]], pa.map_(pa.string(), pa.duration("ms"))),
        "utc": pa.array([instant], pa.timestamp("s", "UTC")),
        "fixed": pa.array([instant * 10**9 + 1], pa.timestamp("ns", "-03:30")),
        "zones": pa.array([[instant, -3786825600]], pa.list_(pa.timestamp("s", "America/New_York"))),
        "id": pa.array([uuid.UUID(int=1).bytes], pa.uuid()),
        "flag": pa.ExtensionArray.from_storage(pa.bool8(), pa.array([1], pa.int8())),
    }
)
pq.write_table(table, "arrow.parquet", **SMALL)
