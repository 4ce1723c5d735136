"""Prints, as JSON, what DuckDB or pyarrow makes of the Parquet files in `lake/`.

read_parquet.py duckdb SQL
read_parquet.py pyarrow
"""

import json
import sys
from collections import Counter

import duckdb
import pyarrow.parquet  # type: ignore[import-untyped]

Row = dict[str, object]


def by_duckdb(sql: str) -> list[Row]:
    result = duckdb.sql(sql)
    assert result is not None, "it is no query"
    return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]


def by_pyarrow() -> list[Row]:
    table = pyarrow.parquet.read_table("lake")
    sums = [("count", "sum"), ("bytes", "sum"), ("total_ns", "sum")]
    ends = [("min_ns", "min"), ("max_ns", "max")]
    keys = ["layer", "job", "op"]
    histograms: dict[tuple[str, ...], Counter[int]] = {}
    for row in table.select([*keys, "buckets"]).to_pylist():
        histogram = histograms.setdefault(tuple(row[key] for key in keys), Counter())
        for bucket in row["buckets"]:
            middle = (bucket["low_ns"] + bucket["high_ns"]) // 2
            histogram[middle] += bucket["count"]
    rows = []
    for group in table.group_by(keys).aggregate(sums + ends).to_pylist():
        row = {key: group[key] for key in keys}
        values = sorted(histograms[tuple(row.values())].elements())
        row |= {name: group[f"{name}_sum"] for name, _ in sums}
        for percent in (50, 99):
            middle = values[-(-len(values) * percent // 100) - 1]
            clamped = min(max(middle, group["min_ns_min"]), group["max_ns_max"])
            row[f"p{percent}_ns"] = clamped
        rows.append(row)
    return rows


print(json.dumps(by_duckdb(sys.argv[2]) if sys.argv[1] == "duckdb" else by_pyarrow()))
