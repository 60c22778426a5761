"""Splits lines into words. The same class runs as a bolt of a topology."""

from typing import Any

from pystorm import Bolt, Tuple


class Split(Bolt):
    def initialize(self, storm_conf: dict[str, Any], context: dict[str, Any]) -> None:
        self.shortest = int(storm_conf.get("shortest", 1))

    def process(self, tup: Tuple) -> None:
        for word in tup.values.line.split():
            if len(word) >= self.shortest:
                self.emit([word])


if __name__ == "__main__":
    Split().run()
