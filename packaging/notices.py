"""The licences of all that others wrote and the binary holds."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from checkout import ROOT, metadata, output

NOTICE_FILE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)(?!.*\.(rs|py|sh|toml)$)", re.IGNORECASE)
# A new one needs a decision: the binary must stay free to pass on under its own licence.
PERMISSIVE = {
    *("0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "BSL-1.0", "CC0-1.0", "CDLA-Permissive-2.0", "ISC"),
    *("LLVM-exception", "MIT", "MIT-0", "Unicode-3.0", "Unlicense", "Zlib"),
}
INTRODUCTION = """\
downpour holds the software below, and Rust's standard library (MIT OR Apache-2.0). Where a crate offers a choice of
licences, it is used under a permissive one. SQLite, inside libsqlite3-sys, is in the public domain. A crate that
comes without a licence file is listed with its authors; LICENSE-MIT and LICENSE-APACHE have the usual terms."""


def linked_crates() -> list[Any]:
    tree = output("cargo", "tree", "--locked", "--package=downpour", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    return [it for it in metadata()["packages"] if it["source"] and (it["name"], f"v{it['version']}") in linked]


def is_permissive(expression: str) -> bool:
    choices = [expression] if " AND " in expression else re.split(r" OR |/", expression)
    return any({"AND", "OR", "WITH", *PERMISSIVE}.issuperset(re.findall(r"[\w.+-]+", it)) for it in choices)


def texts(crate: Path) -> list[str]:
    """Subfolders count too, for the C libraries that some crates hold."""
    files = (path for path in crate.rglob("*") if NOTICE_FILE.match(path.name) or path.parent.name == "LICENSES")
    return [path.read_text("utf-8", errors="replace").strip() for path in sorted(files) if path.is_file()]


def third_party() -> str:
    listing, holders = [], defaultdict(list)
    for crate in linked_crates():
        name, licence = f"{crate['name']} {crate['version']}", crate["license"] or "no named licence"
        if not is_permissive(licence):
            raise SystemExit(f"error: {name} is under {licence}, which is not known to be permissive")
        found = texts(Path(crate["manifest_path"]).parent)
        authors = "" if found else f", by {', '.join(crate['authors']) or 'its contributors'}"
        listing.append(f"{name}: {licence}{authors}")
        for text in dict.fromkeys(found):
            holders[text].append(name)
    sections = [f"==== {', '.join(names)} ====\n\n{text}" for text, names in holders.items()]
    web_ui = (ROOT / "crates/gateway/ui/static/vendor/licenses.txt").read_text("utf-8")
    return "\n\n".join([INTRODUCTION, "\n".join(listing), *sections, web_ui])
