"""Installs downpour in each way that docs/install.md gives, outside the checkout, and uses it there."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import checkout
from checkout import ROOT, output
from pack import COMPLETIONS, DOCUMENTS, THIRD_PARTY, write

# Only a hang takes this long.
PATIENCE_SECONDS = 300

VISITS = """\
{"ts": 1000, "page": "/"}
{"ts": 2000, "page": "/雨"}
not JSON
{"ts": 3000, "page": "/"}
{"ts": 61000, "page": "/"}
"""
PAGES = """\
CREATE INPUT STREAM visits (ts TIMESTAMP, page STRING, WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
  SERDE JsonSerDe SOURCE FileInput PROPERTIES (path = "${input}");
CREATE OUTPUT STREAM pages (page STRING, visits LONG) SERDE CSVSerDe SINK FileOutput PROPERTIES (path = "pages");
INSERT INTO pages SELECT page, count(*) FROM visits[RANGE 1 MINUTE BATCH] GROUP BY page HAVING count(*) > 0;
"""
SHOUT_JOB = """\
CREATE INPUT STREAM lines (line STRING) SERDE LineSerDe SOURCE FileInput PROPERTIES (path = "-");
CREATE OPERATOR shout AS "python3 shout.py" INPUT (line STRING) OUTPUT (line STRING);
INSERT INTO shouted USING OPERATOR shout FROM lines;
SELECT line FROM shouted;
"""
SHOUT_BOLT = """\
from multilang import Bolt
from only_in_this_environment import shout

class Shout(Bolt):
    def process(self, tup):
        self.emit([shout(tup.values.line)])

Shout().run()
"""


def expect(holds: bool, what: str) -> None:
    if not holds:
        raise SystemExit(f"error: expected {what}")


class User:
    """Has a home folder of their own, with `prefix`/bin first on the PATH."""

    def __init__(self, home: Path) -> None:
        self.home, self.prefix = home, home / "installed"
        self.prefix.mkdir(parents=True)
        path = f"{self.prefix / 'bin'}{os.pathsep}{os.defpath}"
        self.environment = {"HOME": str(home), "TMPDIR": str(home), "PATH": path}

    def run(self, line: str) -> str:
        """Returns both streams of a line of the shell, which must succeed."""
        ended = subprocess.run(
            line,
            shell=True,
            cwd=self.home,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=PATIENCE_SECONDS,
        )
        expect(ended.returncode == 0, f"`{line}` to succeed, but it said:\n{ended.stdout}")
        return ended.stdout

    def sees(self, line: str, text: str) -> None:
        said = self.run(line)
        expect(text in said, f"{text!r} from `{line}`, but it said:\n{said}")

    def tries_the_command(self) -> None:
        self.sees("command -v downpour", str(self.prefix))
        self.sees("downpour --version", checkout.version())
        self.sees("downpour demo --count 100 --rate 1000 --listen 127.0.0.1:0", "read 100, filtered 0, late 0, bad 0")
        write(self.home / "visits.json", VISITS)
        write(self.home / "pages.cql", PAGES)
        self.sees("downpour run pages.cql --set input=visits.json --checkpoint state", "bad 1, written 3")
        pages = sorted(self.run("cat pages/part-*").split())
        expect(pages == ["/,1", "/,2", "/雨,1"], f"other rows than {pages}")

    def tries_what_comes_with_it(self) -> None:
        documents = self.prefix / DOCUMENTS
        for path in [*COMPLETIONS.values(), "share/man/man1/downpour.1", "share/man/man1/downpour-run.1"]:
            expect("downpour" in (self.prefix / path).read_text("utf-8"), f"{path} to be about downpour")
        notices = (documents / THIRD_PARTY).read_text("utf-8")
        expect(all(name in notices for name in ["aws-lc-sys", "preact", "timely"]), "notices of C, JavaScript and Rust")
        self.sees(f"cd installed/{DOCUMENTS}/examples/word_count && downpour run query.cql", "the,4")

    def tries_python(self) -> None:
        self.run("downpour new words --language python")
        self.sees("cd words && downpour run topology.yaml", "the,4")
        packages = Path(sysconfig.get_path("purelib", vars={"base": str(self.prefix)}))
        write(packages / "only_in_this_environment.py", "shout = str.upper\n")
        write(self.home / "words/shout.py", SHOUT_BOLT)
        write(self.home / "words/shout.cql", SHOUT_JOB)
        self.sees("cd words && echo rain | downpour run shout.cql", "RAIN\n")

    def installs_with_pip(self, *what: str | Path, environment: dict[str, str] | None = None) -> None:
        venv.create(self.prefix, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--python", str(self.prefix / "bin/python")]
        output(*pip, "install", "--no-compile", *what, folder=self.home, environment=environment)


def archive(path: Path, home: Path) -> None:
    user = User(home)
    output("sha256sum", "--check", "SHA256SUMS", folder=path.parent)
    output("tar", "-xzf", path, "--strip-components=1", "-C", user.prefix)
    user.tries_the_command()
    user.tries_what_comes_with_it()


def wheel(path: Path, home: Path) -> None:
    expect("-py3-none-" in path.name and "-linux_" not in path.name, f"a portable tag in {path.name}")
    user = User(home)
    user.installs_with_pip("--no-index", path)
    user.sees("cat installed/lib/*/site-packages/downpour-*.dist-info/METADATA", f"License-File: {THIRD_PARTY}")
    user.tries_the_command()
    user.tries_what_comes_with_it()
    user.tries_python()


def pip_from_source(home: Path) -> None:
    user = User(home)
    user.installs_with_pip(
        ROOT, environment={**os.environ, "CARGO_TARGET_DIR": checkout.metadata()["target_directory"]}
    )
    user.tries_the_command()
    user.tries_python()


def cargo_from_git(home: Path) -> None:
    """Cargo checks the commit out anew, so downpour's own crates are compiled again. Unoptimised, that is quick."""
    user, metadata = User(home), checkout.metadata()
    own = [package["name"] for package in metadata["packages"] if package["id"] in metadata["workspace_members"]]
    settings = [f"--config=profile.release.package.{name}.opt-level=0" for name in own]
    # The other crates come from the release's build, whose binary stays as it is.
    settings += [f"--config=build.build-dir={json.dumps(metadata['build_directory'])}", f"--target-dir={home}/target"]
    source = ["--git", ROOT.as_uri(), "--rev", output("git", "rev-parse", "HEAD").strip()]
    output("cargo", "install", "--locked", *source, "downpour", "--root", user.prefix, *settings, folder=home)
    user.tries_the_command()
