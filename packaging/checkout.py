"""The source that a release is made from, and what Cargo and git know of it."""

import json
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


def output(*command: str | Path, folder: Path = ROOT, environment: Mapping[str, str] | None = None) -> str:
    """Runs a command that must succeed. Its standard error is ours."""
    return subprocess.check_output(command, cwd=folder, env=environment, encoding="utf-8")


@cache
def host() -> str:
    return output("rustc", "--print", "host-tuple").strip()


@cache
def metadata() -> Any:
    return json.loads(output("cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", host()))


def version() -> str:
    return next(str(package["version"]) for package in metadata()["packages"] if package["name"] == "downpour")


def commit_time() -> int:
    return int(output("git", "log", "-1", "--format=%ct"))


def copy_tracked(to: Path, *paths: str) -> None:
    """Leaves out what git does not track, such as the output of an example."""
    for name in output("git", "ls-files", "-z", "--", *paths).split("\0")[:-1]:
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, to / name)
