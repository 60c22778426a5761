"""The topology's bolts. Each task is a process of its own: `python3 bolts.py Split`."""

import sys
from collections import Counter
from typing import Any

from multilang import Bolt, Tuple


class Split(Bolt):
    def process(self, tup: Tuple) -> None:
        for word in tup.values.line.lower().split():
            self.emit([word])


class Count(Bolt):
    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.counts: Counter[str] = Counter()

    def process(self, tup: Tuple) -> None:
        word = tup.values.word
        self.counts[word] += 1
        self.emit([word, self.counts[word]])


if __name__ == "__main__":
    {"Split": Split, "Count": Count}[sys.argv[1]]().run()
