"""The commands with which sinks.py prepares and reads back Redis and HBase."""

import base64
import json
import os
import sys
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass

NAMES = ["id", "ts", "consumer", "price", "city"]
JSON = "application/json"


@dataclass(frozen=True)
class RedisType:
    properties: str  # of RedisOutput
    command: Callable[[list[str]], list[str]]  # what the sink sends for a row
    dump: str  # Lua that adds each row to `rows`


def fields(row: list[str]) -> list[str]:
    return [word for pair in zip(NAMES, row, strict=True) for word in pair]


EACH_KEY = "for _, key in ipairs(redis.call('KEYS', 'order:*')) do rows[#rows + 1] = {} end"
REDIS_TYPES = {
    "string": RedisType(
        'type = "string", keyTemplate = "order:{id}"',
        lambda row: ["SET", f"order:{row[0]}", ",".join(row)],
        EACH_KEY.format("redis.call('GET', key)"),
    ),
    "hash": RedisType(
        'type = "hash", keyTemplate = "order:{id}"',
        lambda row: ["HSET", f"order:{row[0]}", *fields(row)[2:]],
        EACH_KEY.format("key:sub(7) .. ',' .. table.concat(redis.call('HVALS', key), ',')"),
    ),
    "sorted-set": RedisType(
        'type = "sortedSet", keyTemplate = "orders", member = "id, ts, consumer, city", score = "price"',
        lambda row: ["ZADD", "orders", row[3], ":".join([*row[:3], row[4]])],
        """local all = redis.call('ZRANGE', 'orders', 0, -1, 'WITHSCORES')
        for at = 1, #all, 2 do
          local id, ts, consumer, city = all[at]:match('(.*):(.*):(.*):(.*)')
          rows[#rows + 1] = string.format('%s,%s,%s,%.2f,%s', id, ts, consumer, all[at + 1], city)
        end""",
    ),
    "stream": RedisType(
        'type = "stream", keyTemplate = "orders"',
        lambda row: ["XADD", "orders", "*", *fields(row)],
        """for _, entry in ipairs(redis.call('XRANGE', 'orders', '-', '+')) do
          local words = entry[2]
          rows[#rows + 1] = table.concat({words[2], words[4], words[6], words[8], words[10]}, ',')
        end""",
    ),
}


def write_commands(kind: str) -> None:
    """Turns rows.csv into the input of `redis-cli --pipe`."""
    command = REDIS_TYPES[kind].command
    with open("rows.csv", encoding="utf-8") as rows, open("commands", "wb") as commands:
        for line in rows:
            words = [word.encode() for word in command(line.rstrip("\n").split(","))]
            commands.write(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words))
        commands.flush()
        os.fsync(commands)


def ask_hbase(method: str, url: str, body: bytes | None = None) -> bytes:
    headers = {"Accept": JSON, "Content-Type": JSON, "X-XSRF-HEADER": "1"}
    with urllib.request.urlopen(urllib.request.Request(url, body, headers, method=method)) as reply:
        return bytes(reply.read())


def reset_hbase(url: str) -> None:
    if {"name": "orders"} in json.loads(ask_hbase("GET", url))["table"]:
        ask_hbase("DELETE", f"{url}/orders/schema")
    ask_hbase("PUT", f"{url}/orders/schema", b'{"ColumnSchema": [{"name": "f"}]}')


def dump_hbase(url: str) -> None:
    for row in json.loads(ask_hbase("GET", f"{url}/orders/*"))["Row"]:
        cells = {base64.b64decode(cell["column"]).decode(): cell["$"] for cell in row["Cell"]}
        values = [row["key"], *(cells[f"f:{name}"] for name in NAMES[1:])]
        sys.stdout.buffer.write(b",".join(map(base64.b64decode, values)) + b"\n")


if __name__ == "__main__":
    COMMANDS: dict[str, Callable[[str], None]] = {"commands": write_commands, "reset": reset_hbase, "dump": dump_hbase}
    COMMANDS[sys.argv[1]](sys.argv[2])
