"""Writes and checks Parquet files in the working directory. The argument names the function to run."""

import json
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def ids():
    files = [pq.ParquetFile(path) for path in sorted(Path().glob("*.parquet"))]
    groups = [file.read_row_group(index) for file in files for index in range(file.num_row_groups)]
    print(json.dumps([group["id"].to_pylist() for group in groups]))


def every_type():
    """Compares the files in `ours` with this table, and writes it in several ways to `theirs`."""
    instants = datetime(1969, 12, 31, 23, 59, 59, 999000, UTC), datetime(9999, 12, 30, tzinfo=UTC)
    columns = {
        "b": (pa.bool_(), True, False),
        "i": (pa.int32(), -(2**31), 0),
        "l": (pa.int64(), 2**63 - 1, -1),
        "f": (pa.float32(), 0.1, float("-inf")),
        "d": (pa.float64(), 1e300, -0.0),
        "small": (pa.decimal128(5, 2), Decimal("-999.99"), Decimal("0.10")),
        "wide": (pa.decimal128(38, 10), Decimal("9" * 28 + "." + "9" * 10), Decimal("-1e-10")),
        "loose": (pa.string(), "1.500", "1E+10"),
        "s": (pa.string(), "杭州, more than twelve bytes", ""),
        "day": (pa.date32(), date.min, date.max),
        "t": (pa.time32("ms"), time(23, 59, 59), time(0)),
        "ts": (pa.timestamp("ms", "UTC"), *instants),
    }
    table = pa.table({name: pa.array([first, None, last], kind) for name, (kind, first, last) in columns.items()})
    ours = [pq.ParquetFile(path) for path in sorted(Path("ours").glob("*/*.parquet"))]
    for file in ours:
        assert file.read().equals(table), file.read()
    print(*(file.metadata.row_group(0).column(0).compression for file in ours))

    Path("theirs").mkdir()
    table = table.rename_columns([name.upper() for name in columns]).append_column("extra", pa.array([[1], [], None]))
    table = table.select(table.column_names[::-1])
    deltas = {"L": "DELTA_BINARY_PACKED", "S": "DELTA_BYTE_ARRAY", "D": "BYTE_STREAM_SPLIT"}
    pq.write_table(table, "theirs/a.parquet.gz", compression="gzip", row_group_size=2)
    pq.write_table(table, "theirs/b", compression="zstd", data_page_version="2.0", store_decimal_as_integer=True)
    pq.write_table(table, "theirs/c", compression="lz4", use_dictionary=False, column_encoding=deltas)
    pq.write_table(table, "theirs/d", version="1.0", use_deprecated_int96_timestamps=True)


def odd_types():
    """Where a column has two values, the first fits the type that it is read as and the second does not."""
    columns = {
        "unsigned": (pa.uint64(), 7, 2**64 - 1),
        "wide": (pa.int64(), 7, 2**31),
        "money": (pa.decimal128(9, 3), Decimal("1.5"), Decimal("1.505")),
        "huge": (pa.decimal256(60, 2), Decimal(1), Decimal(10**50)),
        "text": (pa.string(), " 12", "twelve"),
        "bytes": (pa.binary(), b"fine", b"\xff"),
        "fine": (pa.time64("us"), time(1, 2, 3), time(1, 2, 3, 500000)),
        "far": (pa.date32(), 1, 2**31 - 1),
        "big": (pa.float64(), 0.5, 1e300),
        "clock": (pa.timestamp("us"), datetime(2024, 3, 1, 12), None),
        "nanos": (pa.timestamp("ns", "UTC"), -1, None),
        "inner": (pa.struct([("w", pa.string()), pa.field("x", pa.int8(), False)]), {"w": "a", "x": 5}, None),
        "uuid": (pa.uuid(), bytes(range(16)), None),
        "items": (pa.list_(pa.string()), ["a"], None),
        "nothing": (pa.null(), None, None),
    }
    arrays = {name: pa.array([*values, None], kind) for name, (kind, *values) in columns.items()}
    pq.write_table(pa.table({"id": [1, 2, 3], **arrays}), "odd.parquet")
    pq.write_table(pa.table({"id": [1]}), "brotli.parquet", compression="brotli")
    pq.write_table(pa.table({"ts": [datetime(1500, 1, 1)]}), "int96.parquet", use_deprecated_int96_timestamps=True)


def damaged():
    """Three row groups, and the second's notes are overwritten."""
    pq.write_table(pa.table({"id": range(6), "note": list("012345")}), "damaged.parquet", row_group_size=2)
    notes = pq.read_metadata("damaged.parquet").row_group(1).column(1)
    with open("damaged.parquet", "r+b") as file:
        file.seek(notes.dictionary_page_offset)
        file.write(b"\xff" * notes.total_compressed_size)


def long():
    table, encoding = pa.table({"id": pa.arange(0, 3_000_000)}), "DELTA_BINARY_PACKED"
    pq.write_table(table, "long.parquet", row_group_size=2_900_000, use_dictionary=False, column_encoding=encoding)


globals()[sys.argv[1]]()
