#!/usr/bin/env python3
"""Times a pystorm bolt that passes each line on: by itself, in a topology, and as a CQL operator."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent
SMALL_SHARE = 5

BOLT = """
import pystorm
class Relay(pystorm.Bolt):
    def process(self, tup):
        self.emit(tup.values)
Relay().run()
"""

TOPOLOGY = """
spouts: [{id: in, className: downpour.ConnectorSpout, constructorArgs: [FileInput, {path: lines}]}]
bolts:
  - id: relay
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [[python3, relay.py], [line]]
  - id: out
    className: downpour.ConnectorBolt
    constructorArgs: [FileOutput, {path: out}]
    properties: [{name: fields, value: [line]}]
streams: [{from: in, to: relay, grouping: {type: SHUFFLE}}, {from: relay, to: out, grouping: {type: SHUFFLE}}]
"""

SCRIPT = """
CREATE INPUT STREAM s (line STRING) SOURCE FileInput PROPERTIES (path = "lines");
CREATE OUTPUT STREAM o (line STRING) SINK FileOutput PROPERTIES (path = "out");
CREATE OPERATOR relay AS "python3 relay.py" INPUT (line STRING) OUTPUT (line STRING);
INSERT INTO o USING OPERATOR relay FROM s;
"""

JOBS = {
    "bolt": ("job.yaml", TOPOLOGY),
    "operator": ("job.cql", SCRIPT),
    "connectors": ("job.yaml", TOPOLOGY.split("streams:")[0] + "streams: [{from: in, to: out, grouping: {type: ALL}}]"),
}


def timed(command: list[str], folder: Path, messages: str = "") -> tuple[float, bytes]:
    (folder / "messages").write_text(messages)
    with open(folder / "messages") as stdin, open(folder / "printed", "w") as stdout:
        start = time.perf_counter()
        ended = subprocess.run(command, cwd=folder, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE)
        seconds = time.perf_counter() - start
    # At the end of its input, pystorm exits with 2.
    if ended.returncode != (2 if messages else 0):
        raise SystemExit(ended.stderr.decode())
    return seconds, (folder / "printed").read_bytes()


def alone(lines: list[str], folder: Path) -> float:
    context = {"componentid": "relay", "source->stream->fields": {"in": {"default": ["line"]}}}
    tuples = [{"id": "1", "comp": "in", "stream": "default", "task": 1, "tuple": [line]} for line in lines]
    messages = [{"conf": {}, "pidDir": ".", "context": context}, *tuples]
    seconds, printed = timed(["python3", "relay.py"], folder, "".join(f"{json.dumps(it)}\nend\n" for it in messages))
    if printed.count(b'"ack"') != len(lines):
        raise SystemExit("the bolt did not ack every tuple")
    return seconds


def in_job(case: str, lines: list[str], folder: Path) -> float:
    name, text = JOBS[case]
    (folder / name).write_text(text)
    (folder / "lines").write_text("".join(f"{line}\n" for line in lines))
    program = os.path.abspath(os.environ.get("DOWNPOUR", ROOT / "../target/release/downpour"))
    seconds, _ = timed([program, "run", name, "--checkpoint", "saved"], folder)
    if "".join(path.read_text() for path in sorted(folder.glob("out/[!.]*"))).splitlines() != lines:
        raise SystemExit(f"{case}: the output is not the input")
    return seconds


def seconds_for(case: str, count: int) -> float:
    lines = [f"line {number} of the text that is passed on" for number in range(count)]
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "relay.py").write_text(BOLT)
        return alone(lines, Path(name)) if case == "alone" else in_job(case, lines, Path(name))


def put_pystorm_on_path() -> None:
    home = subprocess.check_output([ROOT / "../scripts/servers", "home", "python"], text=True).strip()
    os.environ["PATH"] = f"{home}/bin:{os.environ['PATH']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    rows = parser.parse_args().rows
    put_pystorm_on_path()
    for case in ["alone", *JOBS]:
        count = rows * 10 if case == "connectors" else rows
        small, large = seconds_for(case, count // SMALL_SHARE), seconds_for(case, count)
        print(f"{case:10} {(count - count // SMALL_SHARE) / (large - small):12,.0f} lines/s", flush=True)


if __name__ == "__main__":
    main()
