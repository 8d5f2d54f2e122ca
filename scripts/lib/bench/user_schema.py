"""Reads the files of `--schema` and `--events`."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from harness import CheckError

SEPARATOR = re.compile(r"[\s,]*")


@dataclass(frozen=True)
class UserSchema:
    name: str
    schema: str = field(repr=False)
    # As they are written: parsing and printing them again would change escapes and numbers.
    events: tuple[bytes, ...] = field(repr=False)


def split(text: str) -> list[str]:
    """Returns the text of each value of an array, given what follows its opening bracket."""
    decoder, values, start = json.JSONDecoder(), [], 0
    while gap := SEPARATOR.match(text, start):
        if text[gap.end() : gap.end() + 1] in ("", "]"):
            break
        _, start = decoder.raw_decode(text, gap.end())
        values.append(text[gap.end() : start])
    return values


def load(schema_file: Path, events_file: Path) -> UserSchema:
    reading = str(schema_file)
    try:
        schema = schema_file.read_text("utf-8-sig")
        if not isinstance(json.loads(schema), dict):
            raise CheckError(f"{schema_file}: a schema must be a JSON object")
        reading = str(events_file)
        text = events_file.read_text("utf-8-sig")
        if text.lstrip().startswith("["):
            json.loads(text)
            events = split(text.lstrip()[1:])
        else:
            events = [line.strip() for line in text.split("\n") if line.strip()]
            for number, line in enumerate(text.split("\n"), 1):
                reading = f"line {number} of {events_file}"
                json.loads(line.strip() or "{}")
    except UnicodeDecodeError as error:
        raise CheckError(f"{reading} is not UTF-8; save it so") from error
    except (OSError, ValueError) as error:
        raise CheckError(f"cannot read {reading}: {error}") from error
    if not events or not all(event.startswith("{") for event in events):
        raise CheckError(
            f"{events_file} must hold JSON objects, one on each line or in an array"
        )
    return UserSchema(schema_file.name, schema, tuple(e.encode() for e in events))
