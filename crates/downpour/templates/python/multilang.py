"""A bolt that needs nothing installed. For spouts, batching and more, import pystorm's Bolt in its place."""

import json
import os
import sys
import traceback
from collections import namedtuple
from typing import Any, NamedTuple


class Tuple(NamedTuple):
    id: str
    component: str
    stream: str
    task: int
    values: Any


class Bolt:
    """Anchors what `process` emits to its tuple, which is then acked, or failed if `process` raises."""

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        pass

    def process(self, tup: Tuple) -> None:
        raise NotImplementedError

    def process_tick(self, tup: Tuple) -> None:
        pass

    def emit(self, values: list[Any], stream: str = "default") -> None:
        self._send(command="emit", tuple=values, stream=stream, anchors=self._anchors, need_task_ids=False)

    def run(self) -> None:
        # Standard output is for messages alone, so print() goes to the job's log.
        self._output, sys.stdout = sys.stdout.buffer, sys.stderr
        self._anchors: list[str] = []
        hello = self._read()
        self._send(pid=os.getpid())
        self._value_types = {
            (source, stream): namedtuple("Values", fields, rename=True)
            for source, streams in hello["context"]["source->stream->fields"].items()
            for stream, fields in streams.items()
        }
        self.initialize(hello["conf"], hello["context"])
        while True:
            message = self._read()
            if message["stream"] == "__heartbeat":
                self._send(command="sync")
            else:
                self._handle(message)

    def _handle(self, message: dict[str, Any]) -> None:
        named = self._value_types.get((message["comp"], message["stream"]))
        values = named(*message["tuple"]) if named else tuple(message["tuple"])
        tup = Tuple(message["id"], message["comp"], message["stream"], message["task"], values)
        self._anchors = [tup.id]
        try:
            (self.process_tick if tup.stream == "__tick" else self.process)(tup)
        except Exception:
            self._send(command="error", msg=traceback.format_exc())
            self._send(command="fail", id=tup.id)
        else:
            self._send(command="ack", id=tup.id)

    def _send(self, **message: Any) -> None:
        self._output.write(json.dumps(message, allow_nan=False).encode() + b"\nend\n")
        if message.get("command") != "emit":
            self._output.flush()

    def _read(self) -> Any:
        lines = []
        while (line := sys.stdin.buffer.readline()) != b"end\n":
            if not line:
                sys.exit()
            lines.append(line)
        return json.loads(b"".join(lines))
