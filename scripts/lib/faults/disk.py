"""Controls the preloaded disk.c, and simulates power cuts from its journal."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random

ENTRY = struct.Struct("=c31sqq")
SECTOR = 512

# An offset and the bytes written there, or a size and None for a truncation.
Change = tuple[int, bytes | None]


class Disk:
    def __init__(self, work: Path) -> None:
        self.directory, self.control = work.resolve() / "data", work / "disk"
        self.control.mkdir()
        self._durable: dict[str, bytearray] = defaultdict(bytearray)

    def settings(self) -> dict[str, str]:
        return {"DISK_DIR": str(self.directory), "DISK_CONTROL": str(self.control)}

    @contextmanager
    def fault(self, name: str) -> Iterator[None]:
        (self.control / name).touch()
        try:
            yield
        finally:
            (self.control / name).unlink()

    def cut_power(self, tearing: Random | None) -> int:
        """Leaves what was synced and, if tearing, some sectors of the rest. The node must be dead.

        Returns how many changes had not been synced.
        """
        unsynced: dict[str, list[Change]] = defaultdict(list)
        for kind, name, offset, data in self._entries():
            if kind in b"WT":
                unsynced[name].append((offset, data if kind == b"W" else None))
            elif kind == b"U":
                self._durable.pop(name, None)
                unsynced.pop(name, None)
            # Like Linux, a failed sync forgets the pages that it could not write.
            elif (changes := unsynced.pop(name, [])) and kind == b"S":
                for change in changes:
                    _apply(self._durable[name], change)
        for name, changes in unsynced.items():
            for change in _torn(changes, tearing) if tearing else []:
                _apply(self._durable[name], change)
        for file in self.directory.glob("*.sqlite*"):
            file.unlink()
        for name, content in self._durable.items():
            (self.directory / name).write_bytes(content)
        return sum(map(len, unsynced.values()))

    def _entries(self) -> Iterator[tuple[bytes, str, int, bytes]]:
        for journal in sorted(self.control.glob("*.journal")):
            with journal.open("rb") as entries:
                while len(head := entries.read(ENTRY.size)) == ENTRY.size:
                    kind, name, offset, length = ENTRY.unpack(head)
                    if len(data := entries.read(length)) == length:
                        yield kind, name.rstrip(b"\0").decode(), offset, data
            journal.unlink()


def _torn(changes: list[Change], random: Random) -> Iterator[Change]:
    share = random.choice((0.5, 0.9, 0.99))
    for offset, data in changes:
        for start in range(0, len(data or b""), SECTOR):
            if data and random.random() < share:
                yield offset + start, data[start : start + SECTOR]


def _apply(content: bytearray, change: Change) -> None:
    offset, data = change
    content.extend(bytes(max(offset - len(content), 0)))
    if data is None:
        del content[offset:]
    else:
        content[offset : offset + len(data)] = data
