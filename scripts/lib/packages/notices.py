"""Writes the licences of what is linked into the binary to a directory."""

import json
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import CheckError
from harness.process import run

Crate = dict[str, Any]
HEADING = """\
Rioni's binary contains the software below, and Rust's standard library, whose
notices are in NOTICES-rust.html. Each text follows the crates and files that
it comes from. Where there is a choice of licences, Rioni takes a permissive one.
"""
LICENCE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
# Parts of the bundled C libraries that are not compiled, and zstd's other licence.
UNUSED = re.compile(
    r"(^|/)(\.github|contrib|debian|packaging|perl)/|^zstd/COPYING$|\.(rs|html)$"
)


def cargo(*arguments: str) -> str:
    # Long enough to download the crates.
    return run("cargo", *arguments, "--locked", timeout=600)


def linked_crates() -> list[Crate]:
    def tree(edges: str) -> set[tuple[str, ...]]:
        lines = cargo("tree", "--package=rioni", f"--edges={edges}", "--prefix=none")
        return {tuple(line.split()[:2]) for line in lines.splitlines()}

    # A crate such as openssl-src is a build dependency, but its C code is linked in.
    sources = {it for it in tree("normal,build") if it[0].endswith("-src")}
    linked = tree("normal,no-proc-macro") | sources
    metadata = cargo("metadata", "--format-version=1", "--filter-platform=host-tuple")
    return [
        crate
        for crate in json.loads(metadata)["packages"]
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked
    ]


def licences(crate: Crate, standard_texts: Path) -> Iterator[tuple[str, str]]:
    """Each text of a crate and of the code that it bundles, after a line that names it."""
    root = Path(crate["manifest_path"]).parent
    title = f"{crate['name']} {crate['version']} ({crate['license']})"
    has_own = False
    for path in sorted(root.rglob("*")):
        name = path.relative_to(root).as_posix()
        if LICENCE_FILE.match(path.name) and path.is_file() and not UNUSED.search(name):
            has_own |= path.parent == root
            yield f"{title}: {name}", path.read_text(errors="replace")
    if has_own:
        return
    choices = re.split(" OR |/", crate["license"] or "")
    texts = [path for it in choices if (path := standard_texts / f"{it}.txt").is_file()]
    if not texts:
        raise CheckError(f"there is no licence text for {title}")
    authors = ", ".join(crate["authors"]) or f"the authors of {crate['name']}"
    yield f"{title}: copyright {authors}", texts[0].read_text()


def main(directory: Path) -> None:
    rust = Path(run("rustc", "--print=sysroot").strip(), "share/doc/rust")
    if not (library := rust / "COPYRIGHT-library.html").is_file():
        raise CheckError(f"there is no {library}. Use a toolchain from rustup")
    shutil.copyfile(library, directory / "NOTICES-rust.html")
    sources = defaultdict(list)
    for crate in linked_crates():
        for source, text in licences(crate, rust / "licenses"):
            sources[text.strip("\n")].append(source)
    parts = ["\n".join([*names, "", text, ""]) for text, names in sources.items()]
    (directory / "NOTICES").write_text(f"\n{'=' * 80}\n".join([HEADING, *parts]))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except CheckError as failure:
        sys.exit(f"error: {failure}")
