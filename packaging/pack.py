"""Puts one binary into an archive and a wheel.

Both hold a tree that is laid out as /usr/local is, with bin/ and share/.
"""

import gzip
import hashlib
import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

import checkout
import notices
from checkout import output

COMPLETIONS = {
    "bash": "share/bash-completion/completions/downpour",
    "fish": "share/fish/vendor_completions.d/downpour.fish",
    "zsh": "share/zsh/site-functions/_downpour",
}
DOCUMENTS = "share/doc/downpour"
THIRD_PARTY = "LICENSE-THIRD-PARTY"


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def lay_out(binary: Path, tree: Path) -> None:
    found, expected = output(binary, "--version").strip(), f"downpour {checkout.version()}"
    if found != expected:
        raise SystemExit(f"error: {binary} is {found}, but this checkout is {expected}")
    (tree / "bin").mkdir(parents=True)
    output("strip", "-o", tree / "bin/downpour", binary)
    for shell, path in COMPLETIONS.items():
        write(tree / path, output(binary, "completions", shell))
    output(binary, "man-pages", tree / "share/man/man1")
    checkout.copy_tracked(tree / DOCUMENTS, "README.md", "CHANGELOG.md", "LICENSE-*", "deploy", "docs", "examples")
    write(tree / DOCUMENTS / THIRD_PARTY, notices.third_party())


def archive(tree: Path, out: Path, *, compresses: bool) -> Path:
    """It lists no folders, so that unpacking it leaves the owners and modes of existing ones alone."""
    name, time = f"downpour-{checkout.version()}-{checkout.host()}", checkout.commit_time()
    path = out / f"{name}.tar.gz"
    with (
        gzip.GzipFile(path, "wb", compresslevel=9 if compresses else 0, mtime=time) as packed,
        tarfile.TarFile(fileobj=packed, mode="w", copybufsize=1 << 20) as tar,
    ):
        for file in sorted(filter(Path.is_file, tree.rglob("*"))):
            entry = tarfile.TarInfo(f"{name}/{file.relative_to(tree)}")
            entry.size, entry.mtime = file.stat().st_size, time
            entry.mode = 0o755 if os.access(file, os.X_OK) else 0o644
            with file.open("rb") as contents:
                tar.addfile(entry, contents)
    return path


def wheel(tree: Path, work: Path, out: Path, *, compresses: bool) -> Path:
    """maturin works in a copy of the source, to which the notices and share/ are added. It compiles nothing."""
    checkout.copy_tracked(work, ".")
    shutil.copy(tree / DOCUMENTS / THIRD_PARTY, work)
    shutil.copytree(tree / "share", work / "downpour.data/data/share")
    binary = work / "downpour"
    binary.hardlink_to(tree / "bin/downpour")
    environment = {
        **os.environ,
        "CARGO": str(checkout.ROOT / "packaging/prebuilt-cargo"),
        "CARGO_TARGET_DIR": str(work / "target"),
        "PREBUILT_ARTIFACT": json.dumps(artifact(work, binary)),
        "SOURCE_DATE_EPOCH": str(checkout.commit_time()),
    }
    method = "deflated" if compresses else "stored"
    options = ["--target", checkout.host(), "--auditwheel=check", "--compression-method", method, "--out=wheels"]
    output(Path(sys.executable).with_name("maturin"), "build", *options, folder=work, environment=environment)
    [made] = (work / "wheels").iterdir()
    return Path(shutil.move(made, out / made.name))


def artifact(source: Path, binary: Path) -> object:
    """What Cargo says once it has built the binary from `source`."""
    packages = json.loads(output("cargo", "metadata", "--no-deps", "--format-version=1", folder=source))["packages"]
    [package] = (it for it in packages if it["name"] == "downpour")
    [target] = (it for it in package["targets"] if it["kind"] == ["bin"])
    return {
        "reason": "compiler-artifact",
        "package_id": package["id"],
        "manifest_path": package["manifest_path"],
        "target": target,
        "profile": {"opt_level": "3", "debug_assertions": False, "overflow_checks": False, "test": False},
        "features": [],
        "filenames": [str(binary)],
        "executable": str(binary),
        "fresh": True,
    }


def checksums(files: list[Path], out: Path) -> Path:
    path = out / "SHA256SUMS"
    write(path, "".join(f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files))
    return path
