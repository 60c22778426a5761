"""What `downpour run` asks of an operating system. It needs only Python, so it runs where the Rust tests cannot.

DOWNPOUR=target/debug/downpour python3 tests/portable/test_run.py
"""

import gzip
import os
import re
import socket
import sqlite3
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

DOWNPOUR = Path(os.environ["DOWNPOUR"]).absolute()
EXAMPLES = Path(__file__).absolute().parents[2] / "examples"
# Only a hang takes this long.
PATIENCE_SECONDS = 120

COPY = """
CREATE INPUT STREAM lines (line STRING) SERDE LineSerDe
  SOURCE FileInput PROPERTIES (path = "${input}", follow = "${follow:-false}");
CREATE OUTPUT STREAM copied (line STRING) SERDE LineSerDe
  SINK FileOutput PROPERTIES (path = "${output}", folders = "${folders:-all}");
INSERT INTO copied SELECT line FROM lines;
CREATE VIEW seen AS SELECT line, count(*) AS times FROM lines GROUP BY line;
"""
RELAY = """
CREATE INPUT STREAM lines (line STRING) SERDE LineSerDe SOURCE TCPServerInput PROPERTIES (address = "127.0.0.1:0");
CREATE OPERATOR relay AS "python3 relay.py" INPUT (line STRING) OUTPUT (line STRING);
INSERT INTO relayed USING OPERATOR relay FROM lines;
SELECT line FROM relayed;
"""
# Its helper holds a connection to the test for as long as it lives.
RELAY_BOLT = """
import subprocess, sys
from multilang import Bolt

HELPER = "import socket, sys; socket.create_connection(('127.0.0.1', int(sys.argv[1]))).recv(1)"

class Relay(Bolt):
    def process(self, tup):
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        subprocess.Popen([sys.executable, "-c", HELPER, tup.values.line], **quiet)
        self.emit(["雨 " + tup.values.line])

Relay().run()
"""


class Run(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="雨 and rain ")))
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("DOWNPOUR")}
        self.environment["XDG_STATE_HOME"] = str(self.folder / "state")
        self.write("copy.cql", COPY)

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        with open(self.folder / name, "ab") as file:
            file.write(text.encode())

    def start(self, *arguments: str | Path, log: str = "job.log") -> subprocess.Popen[bytes]:
        with open(self.folder / log, "wb") as said:
            process = subprocess.Popen(
                [DOWNPOUR, *arguments],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=said,
            )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def said(self, log: str = "job.log") -> str:
        return (self.folder / log).read_text("utf-8", errors="replace")

    def command(self, *arguments: str | Path, status: int = 0) -> str:
        ended = self.start(*arguments, log="command.log").wait(PATIENCE_SECONDS)
        self.assertEqual(ended, status, self.said("command.log"))
        return self.said("command.log")

    def until(self, has_happened: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not has_happened():
            self.assertLess(time.monotonic(), deadline, self.said())
            time.sleep(0.02)

    def copied(self) -> list[str]:
        return sorted(
            line for file in self.folder.glob("new/*/part-*") for line in file.read_text("utf-8").splitlines()
        )

    def test_a_followed_file_is_copied_once_across_a_rotation_and_a_kill(self) -> None:
        run = ["run", "copy.cql", "--set", f"input={self.folder / 'logs'}", "--set", f"output={self.folder / 'new'}"]
        run += ["--set", "follow=true", "--checkpoint-interval", "50ms", "--listen", "127.0.0.1:0"]
        self.write("logs/app.log", "a\r\nb\n")
        job = self.start(*run)
        self.until(lambda: self.copied() == ["a", "b"] and "answering queries" in self.said())
        self.assertIn('[["a",1]]', self.command("drpc", "seen", "a"))
        self.assertIn("in use by another process", self.command(*run, status=1))
        job.kill()
        job.wait()
        self.assertIn("no job of yours", self.command("drpc", "seen", "a", status=1))

        self.write("logs/app.log", "c\n")
        (self.folder / "logs/app.log").rename(self.folder / "logs/app.log.1")
        self.write("logs/app.log", "d\n")
        job = self.start(*run)
        self.until(lambda: "d" in self.copied() and "c" in self.copied())
        job.terminate()
        job.wait(PATIENCE_SECONDS)
        self.assertEqual(self.copied(), ["a", "b", "c", "d"])

    def test_any_value_can_name_a_folder(self) -> None:
        values = ["CON", "D.C.", "Rome", "a:b", "blank ", "nul.txt", "rome", "\u00e9", "e\u0301", "雨"]
        self.write("in/plain.txt", "".join(f"{value}\n" for value in values[1:]))
        (self.folder / "in/packed.txt.gz").write_bytes(gzip.compress(f"{values[0]}\n".encode()))
        inputs = f"input={self.folder / 'in' / '*.txt*'}"
        self.command("run", "copy.cql", "--set", inputs, "--set", "output=new", "--set", "folders={line}")
        self.assertEqual(self.copied(), sorted(values))
        names = {unquote(folder.name) for folder in (self.folder / "new").iterdir()}
        self.assertLessEqual({"CON", "D.C.", "a:b", "blank ", "nul.txt", "雨"}, names)

    def test_python_runs_and_what_it_starts_ends_with_the_job(self) -> None:
        self.command("new", "words", "--language", "python")
        for file in (self.folder / "words").iterdir():
            file.rename(self.folder / file.name)
        self.assertIn("the,4", self.command("run", "topology.yaml"))

        self.write("relay.cql", RELAY)
        self.write("relay.py", RELAY_BOLT)
        job = self.start("run", "relay.cql", "--listen", "127.0.0.1:0")
        self.until(lambda: "answering queries" in self.said() and re.search(r"listening on .*\n", self.said()))
        [port] = re.findall(r"listening on 127.0.0.1:(\d+)", self.said())
        with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(("127.0.0.1", port)) as sender:
            server.settimeout(PATIENCE_SECONDS)
            line = f"{server.getsockname()[1]}\n"
            sender.sendall(line.encode())
            self.until(lambda: f"雨 {line}" in self.said())
            with server.accept()[0] as helper:
                helper.settimeout(PATIENCE_SECONDS)
                job.kill()
                try:
                    self.assertEqual(helper.recv(1), b"")
                except ConnectionResetError:
                    pass

    def test_sqlite_is_read_and_written(self) -> None:
        example, file = EXAMPLES / "sql_sales", self.folder / "shop.db"
        with closing(sqlite3.connect(file)) as database:
            database.executescript((example / "tables.sql").read_text())
            self.command(
                "run", example / "job.cql", f"--set=url=sqlite:{file}", f"--set=input={example / 'orders.txt'}"
            )
            self.assertEqual(
                database.execute("SELECT city FROM sales ORDER BY city").fetchall(), [("Oslo",), ("Rome",)]
            )

    def test_the_deepest_expression_fits_the_stack(self) -> None:
        self.write("in.txt", "-7\n")
        source = "CREATE INPUT STREAM s (n INT) SOURCE FileInput PROPERTIES (path = 'in.txt');"
        self.write("deep.cql", f"{source} SELECT {'abs(' * 120}n{')' * 120} FROM s;")
        self.assertEqual(self.command("run", "deep.cql").splitlines()[0], "7")

    def test_examples_pass_across_crashes(self) -> None:
        self.assertIn("ok ", self.command("test", "--workers", "2", EXAMPLES / "unpaid_orders"))


if __name__ == "__main__":
    unittest.main()
