"""The forms that the file of `--events` may have."""

import tempfile
import unittest
from pathlib import Path

from harness import CheckError

from . import user_schema


def load(text: str) -> tuple[bytes, ...]:
    with tempfile.TemporaryDirectory() as directory:
        schema, events = Path(directory, "schema"), Path(directory, "events")
        schema.write_text("{}")
        events.write_text(text)
        return user_schema.load(schema, events).events


class Events(unittest.TestCase):
    def test_lines_and_arrays_keep_the_text_of_each_event(self) -> None:
        first, second = r'{"a": 1e2}', r'{"b":"],\u00e9"}'
        for text in (f"{first}\n\n{second}\n", f" [\n{first},\n{second}\n]\n"):
            self.assertEqual(load(text), (first.encode(), second.encode()))

    def test_anything_else_is_refused(self) -> None:
        for text in ("", "[]", "[1]", "{}\n{", "[{}", "[{}]\n[{}]", "{}\n]\n{}"):
            with self.subTest(text), self.assertRaises(CheckError):
                load(text)

    def test_a_broken_line_is_named(self) -> None:
        with self.assertRaisesRegex(CheckError, "line 3 of"):
            load("{}\n\n{x\n")
