"""Waiting for conditions on a machine that may be overloaded."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Only a hang takes this long.
PATIENCE_SECONDS = 180


class Failure(Exception):
    """The cluster has broken a promise."""


def demand(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


def wait_for(what: str, look: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        demand(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(0.1)
    return found


class Stalls:
    """Counts the times that the whole machine stood still for so long that workers may rightly give each other up."""

    SECONDS_MIN = 1.5

    def __init__(self) -> None:
        self.count = 0
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while True:
            before = time.monotonic()
            time.sleep(0.1)
            self.count += time.monotonic() - before > self.SECONDS_MIN
