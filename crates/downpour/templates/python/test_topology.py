"""Runs the whole topology on its sample input."""

import shutil
import subprocess
import unittest
from pathlib import Path

DOWNPOUR = shutil.which("downpour") or "{{program}}"


class TopologyTest(unittest.TestCase):
    def test_words_are_counted(self) -> None:
        command = [DOWNPOUR, "run", "topology.yaml"]
        printed = subprocess.check_output(command, cwd=Path(__file__).parent, encoding="utf-8")
        counts = dict(line.split(",") for line in printed.splitlines())
        self.assertEqual(counts["the"], "4")
        self.assertEqual(counts["rain"], "2")
