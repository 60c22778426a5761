"""Makes the release archive, the wheel and their checksums, for this system, from one optimised build."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import check
import checkout
import pack


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/release", description=__doc__)
    parser.add_argument("--out", type=Path, default=checkout.ROOT / "dist", help="where to put them (default: dist)")
    parser.add_argument("--binary", type=Path, help="pack this binary, and compile nothing")
    parser.add_argument("--trial", action="store_true", help="compress nothing and keep nothing")
    parser.add_argument(
        "--check",
        action="store_true",
        help="install each in a temporary folder and run jobs; without --binary, also install with pip and cargo "
        "from the source",
    )
    return parser.parse_args()


def build() -> Path:
    checkout.output("cargo", "build", "--locked", "--release", "--package=downpour", "--bin=downpour")
    return Path(checkout.metadata()["target_directory"], "release/downpour")


def release(arguments: argparse.Namespace, work: Path) -> None:
    out, tree = work / "out" if arguments.trial else arguments.out.absolute(), work / "tree"
    pack.lay_out(arguments.binary.absolute() if arguments.binary else build(), tree)
    out.mkdir(parents=True, exist_ok=True)
    archive = pack.archive(tree, out, compresses=not arguments.trial)
    wheel = pack.wheel(tree, work / "source", out, compresses=not arguments.trial)
    for file in [archive, wheel, pack.checksums([archive, wheel], out)]:
        print(f"made {file} ({file.stat().st_size:,} bytes)", flush=True)
    if not arguments.check:
        return
    ways: dict[str, Callable[[Path], None]] = {
        "the archive": partial(check.archive, archive),
        "the wheel": partial(check.wheel, wheel),
    }
    if not arguments.binary:
        ways |= {"pip, from the source": check.pip_from_source, "cargo, from git": check.cargo_from_git}
    for number, (way, install_and_try) in enumerate(ways.items()):
        install_and_try(work / f"user {number}")
        print(f"installed and ran: {way}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="downpour-release-") as folder:
        try:
            release(read_arguments(), Path(folder).resolve())
        except (subprocess.SubprocessError, OSError) as error:
            raise SystemExit(f"error: {error}") from None
