"""Runs the commands of the README and the docs, and checks their code and their links.

Each page's `sh` blocks run as one script, in an empty folder that sees the checkout's `examples`,
`tools` and `bazel-bin`, with `doppio` on PATH. A block marked `sh no-ci` needs what CI lacks, and
is passed over. A `cpp` or `python` block must be, word for word, in a file under `examples`, all of
which CI builds.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```(.*)\n((?s:.*?))^```$", re.MULTILINE)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")


def squeezed(code: str) -> str:
    return "".join(code.split())


def anchors(page: Path) -> set[str]:
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page: Path) -> list[str]:
    broken = []
    for path, anchor in LINK.findall(BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"the link to {path}#{anchor} is broken")
    return broken


def failure_of(script: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("examples", "bazel-bin"):
            Path(folder, name).symlink_to(ROOT / name)
        # Bazel must start in the checkout.
        bazel = Path(folder, "tools", "bazel")
        bazel.parent.mkdir()
        bazel.write_text('#!/bin/sh\ncd "$CHECKOUT" && exec tools/bazel "$@"\n')
        bazel.chmod(0o755)
        path = f"{ROOT}/bazel-bin/tools:{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", "-euxo", "pipefail", "-c", script],
            cwd=folder,
            env=os.environ | {"PATH": path, "CHECKOUT": str(ROOT)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
    return [f"a command failed:\n{done.stdout[-3000:]}"] if done.returncode else []


def main() -> int:
    files = [file for file in (ROOT / "examples").rglob("*") if file.is_file()]
    examples = [squeezed(file.read_text()) for file in files]
    pages = [Path(name) for name in sys.argv[1:]] or [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    failed = False
    for page in pages:
        blocks = BLOCK.findall(page.read_text())
        problems = broken_links(page)
        for kind, code in blocks:
            if kind in ("cpp", "python") and not any(squeezed(code) in text for text in examples):
                problems.append(f"no example has this code:\n{code}")
        if script := "".join(code for kind, code in blocks if kind == "sh"):
            problems += failure_of(script)
        print(f"{page.name}: {'FAILED' if problems else 'ok'}", *problems, sep="\n", flush=True)
        failed |= bool(problems)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
