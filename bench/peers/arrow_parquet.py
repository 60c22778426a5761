"""With `load`, converts rows.csv to Parquet in the folder orders. With `dump`, prints that folder's rows."""

import sys

import pyarrow as pa
from pyarrow import csv, parquet

COLUMNS = {
    "id": pa.int64(),
    "ts": pa.int64(),
    "consumer": pa.string(),
    "price": pa.decimal128(10, 2),
    "city": pa.string(),
}

if sys.argv[1] == "load":
    names, types = csv.ReadOptions(column_names=list(COLUMNS)), csv.ConvertOptions(column_types=COLUMNS)
    parquet.write_table(csv.read_csv("rows.csv", names, convert_options=types), "orders/rows.parquet")
else:
    plain = csv.WriteOptions(include_header=False, quoting_style="none")
    csv.write_csv(parquet.read_table("orders"), sys.stdout.buffer, plain)
