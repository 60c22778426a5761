"""Jobs from a file to files: in CQL, the stream API, topologies and Python, on one worker and on two."""

import shutil
import subprocess
from collections.abc import Callable
from functools import partial

import cluster
import multilang
import processes
import sinks
from breadth.cells import (
    A_TOTAL_FOR_EACH,
    FROM_FILES,
    ORDERS,
    PARTIAL_TOTALS,
    ROWS_2M,
    ROWS_7M,
    ROWS_27K,
    ROWS_243K,
    ROWS_729K,
    RUNNING_TOTALS,
    THRICE_THE_TOTALS,
    Cell,
    Cost,
    Feature,
    Outcome,
    Section,
    script,
)
from engines import Command, rust_jobs

Start = Callable[[Cell], Command]

FILTER = "INSERT INTO result SELECT * FROM orders WHERE price > 0"
TOTALS = "INSERT INTO result SELECT consumer, sum(price) FROM orders{} GROUP BY consumer"
BATCHES = TOTALS.format("[RANGE 1 MINUTE BATCH]") + " HAVING count(*) > 0"
FIRSTS = "INSERT INTO result SELECT * FROM orders QUALIFY row_number() OVER (PARTITION BY id) = 1 RETAIN 1 MINUTE"
JOIN = """
    INSERT INTO prices SELECT id, price FROM orders;
    INSERT INTO result SELECT o.id, o.ts, consumer, p.price, city
    FROM orders o JOIN prices p WITHIN 10 SECONDS ON o.id = p.id"""
TABLE = f"""
    CREATE TABLE consumers {sinks.COLUMNS[:-1]}, PRIMARY KEY (consumer)) {FROM_FILES};
    INSERT INTO result SELECT o.id, o.ts, c.consumer, o.price, o.city
    FROM orders o JOIN consumers c ON o.consumer = c.consumer"""
OPERATOR = f"""
    CREATE OPERATOR relay AS "python3 relay.py" INPUT {sinks.COLUMNS} OUTPUT {sinks.COLUMNS};
    INSERT INTO result USING OPERATOR relay FROM orders"""

FLUX = """
spouts:
  - id: in
    className: downpour.ConnectorSpout
    constructorArgs: [FileInput, {path: "${input}"}]
    properties: &order [{name: fields, value: [id LONG, ts LONG, consumer, price LONG, city]}]
bolts:
  - id: relay
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [[python3, relay.py], [id, ts, consumer, price, city]]
  - id: out
    className: downpour.ConnectorBolt
    constructorArgs: [FileOutput, {path: "${output}"}]
    properties: *order
    parallelism: 2
streams:
"""
BY_CONSUMER = FLUX + "  - {from: in, to: out, grouping: {type: FIELDS, args: [consumer]}}"
FEW_PENDING = "config: {topology.max.spout.pending: 10000}" + BY_CONSUMER
RELAYED = (
    FLUX + "  - {from: in, to: relay, grouping: {type: SHUFFLE}}\n  - {from: relay, to: out, grouping: {type: SHUFFLE}}"
)


def feature(name: str, rows: int, outcome: Outcome, start: Start, has_keys: bool) -> Feature:
    def measure(cell: Cell) -> list[Cost]:
        cost = cell.timed(start(cell))
        cell.check(outcome)
        return [cost]

    return Feature([name], rows, measure, has_keys)


def cql(name: str, rows: int, outcome: Outcome, statements: str) -> Feature:
    text = script(statements, outcome)
    return feature(f"CQL: {name}", rows, outcome, lambda cell: cell.job("job.cql", text), has_keys=is_keyed(text))


def is_keyed(text: str) -> bool:
    return any(words in text for words in ("BY consumer", "KEY (consumer)", "args: [consumer]"))


def rust_job(family: str, job: str, cell: Cell) -> Command:
    return [rust_jobs(), family, job, cell.input, cell.work / "output", "--checkpoint=saved"]


def stream(job: str, rows: int, outcome: Outcome) -> Feature:
    start = partial(rust_job, "stream", job.replace("_", "-"))
    return feature(f"Stream: `{job}`", rows, outcome, start, has_keys=outcome != ORDERS)


def stored(name: str, job: str, url: str, reset: Callable[[str], list[str]]) -> Feature:
    def start(cell: Cell) -> Command:
        subprocess.run(reset(cell.server), check=True, capture_output=True)
        return [*rust_job("stream", job, cell), f"--database={url.format(cell.server)}"]

    return feature(f"Stream: state in {name}", ROWS_729K, RUNNING_TOTALS, start, has_keys=True)


def topology(job: str, rows: int, outcome: Outcome) -> Feature:
    return feature(f"Topology: {job} bolts", rows, outcome, partial(rust_job, "topology", job), has_keys=True)


def python(name: str, file: str, text: str) -> Feature:
    def start(cell: Cell) -> Command:
        multilang.put_pystorm_on_path()
        (cell.work / "relay.py").write_text(multilang.BOLT)
        return cell.job(file, text)

    return feature(f"Multilang: {name}", ROWS_27K, ORDERS, start, has_keys=False)


def on_two_workers(name: str, rows: int, outcome: Outcome, file: str, text: str) -> Feature:
    def measure(cell: Cell) -> list[Cost]:
        (cell.work / "job").mkdir()
        (cell.work / "job" / file).write_text(text)
        supervisor = cell.server.supervisors[0].pid
        before = processes.cpu_s(supervisor)
        output, seconds, _ = cluster.run_to_end(cell.server, cell.work / "job" / file, cell.input, 2, 1)
        processes.wait_for("the workers' end", lambda: not processes.has_children(supervisor))
        cost = cell.cost(seconds, processes.cpu_s(supervisor) - before)
        cell.check(outcome, output)
        shutil.rmtree(output)
        return [cost]

    return Feature([f"Two workers: {name}"], rows, measure, is_keyed(text))


ON_ONE_WORKER = [
    cql("filter", ROWS_2M, ORDERS, FILTER),
    cql("running total", ROWS_2M, RUNNING_TOTALS, TOTALS.format("")),
    cql("EMIT EVERY", ROWS_7M, RUNNING_TOTALS, TOTALS.format("") + " EMIT EVERY 1 MINUTE"),
    cql("batch window", ROWS_7M, PARTIAL_TOTALS, BATCHES),
    cql("hopping window", ROWS_2M, THRICE_THE_TOTALS, TOTALS.format("[RANGE 3 MINUTES SLIDE EVERY 1 MINUTE]")),
    cql("sliding window", ROWS_729K, A_TOTAL_FOR_EACH, TOTALS.format("[ROWS 100 SLIDE PARTITION BY consumer]")),
    cql("session window", ROWS_2M, PARTIAL_TOTALS, TOTALS.format("[SESSION GAP 5 SECONDS PARTITION BY consumer]")),
    cql("duplicates", ROWS_729K, ORDERS, FIRSTS),
    cql("join of streams", ROWS_729K, ORDERS, JOIN),
    cql("join to a table", ROWS_729K, ORDERS, TABLE),
    stream("filter", ROWS_2M, ORDERS),
    stream("transform", ROWS_729K, ORDERS),
    stream("join", ROWS_729K, ORDERS),
    stream("reduce_by_key", ROWS_2M, PARTIAL_TOTALS),
    stream("group_by_key", ROWS_2M, PARTIAL_TOTALS),
    stream("window", ROWS_2M, RUNNING_TOTALS),
    stream("persistent_aggregate", ROWS_2M, RUNNING_TOTALS),
    stream("map_with_state", ROWS_2M, RUNNING_TOTALS),
    stream("update_state_by_key", ROWS_2M, RUNNING_TOTALS),
    feature("Topology: Flux connectors", ROWS_729K, ORDERS, lambda cell: cell.job("job.yaml", BY_CONSUMER), True),
    feature("Topology: 10,000 pending", ROWS_243K, ORDERS, lambda cell: cell.job("job.yaml", FEW_PENDING), False),
    topology("basic", ROWS_729K, RUNNING_TOTALS),
    topology("stateful", ROWS_729K, RUNNING_TOTALS),
    topology("windowed", ROWS_729K, PARTIAL_TOTALS),
    python("a Python bolt", "job.yaml", RELAYED),
    python("a Python operator", "job.cql", script(OPERATOR)),
]
ON_TWO_WORKERS = [
    on_two_workers("filter", ROWS_2M, ORDERS, "job.cql", script(FILTER)),
    on_two_workers("running total", ROWS_729K, RUNNING_TOTALS, "job.cql", script(TOTALS.format(""), RUNNING_TOTALS)),
    on_two_workers("batch window", ROWS_2M, PARTIAL_TOTALS, "job.cql", script(BATCHES, PARTIAL_TOTALS)),
    on_two_workers("Flux connectors", ROWS_243K, ORDERS, "job.yaml", BY_CONSUMER),
]
IN_REDIS = stored(
    "Redis",
    "state-in-redis",
    f"redis://default:{sinks.PASSWORD}@{{}}",
    lambda address: ["redis-cli", "-u", f"redis://default:{sinks.PASSWORD}@{address}", "FLUSHALL"],
)
IN_SQLITE = stored(
    "SQLite",
    "state-in-sql",
    "sqlite:{}",
    lambda path: ["sqlite3", path, "DROP TABLE IF EXISTS totals; DROP TABLE IF EXISTS downpour_owners"],
)
SECTIONS = [
    Section(ON_ONE_WORKER),
    Section([IN_REDIS], partial(sinks.running, "redis")),
    Section([IN_SQLITE], partial(sinks.running, "sqlite")),
    Section(ON_TWO_WORKERS, partial(cluster.cluster, hosts=1, slots=2)),
]
