"""Checks the archive."""

from pathlib import Path

from deploy.tools import expect
from harness import say
from harness.process import run

from .tour import bare_environment, serve_and_walk

# Each file, and something that it must say. The notices must reach into bundled C code.
CONTENTS = [
    ("LICENSE", "The Rioni contributors"),
    ("NOTICES", "\ntokio "),
    ("NOTICES", ": librdkafka/LICENSE\n"),
    ("NOTICES", ": openssl/LICENSE.txt\n"),
    ("NOTICES-rust.html", "Rust Standard Library"),
    ("completions/rioni", "serve"),
    ("completions/_rioni", "#compdef rioni"),
    ("completions/rioni.fish", "complete -c rioni"),
]


def check(archive: Path, scratch: Path) -> None:
    run("tar", "--extract", "--file", str(archive), "--directory", str(scratch))
    home = scratch / archive.name.removesuffix(".tar.gz")
    for name, text in CONTENTS:
        file = home / name
        expect(file.is_file() and text in file.read_text(), f"{name} lacks {text!r}")
    sections = run("readelf", "--section-headers", "--wide", str(home / "rioni"))
    expect(".symtab" not in sections, "the binary is not stripped")
    serve_and_walk(bare_environment(scratch, home), scratch)
    say("The archive runs the tour.")
