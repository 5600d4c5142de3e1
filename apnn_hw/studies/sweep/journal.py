"""The answers of an unfinished study, kept on disk so that it can be resumed."""

import glob
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from apnn_hw.errors import InputError
from apnn_hw.files.writing import faults_named, remove
from apnn_hw.netlist.kept import fingerprint, source_digest

__all__ = ["Journal"]

_FINGERPRINT_DIGITS = 16


class Journal:
    """A file beside `out`, named by all that the answers depend on, so no other study reads it."""

    def __init__(self, out: Path | None, *inputs: object) -> None:
        self._path: Path | None = None
        if out is not None and out.is_dir():
            raise InputError(f"{out}: this is a folder; give the name of a file")
        if out is not None and (out.is_file() or not out.exists()) and not out.is_symlink():
            # The source stands for the release, since a checkout changes under one version number.
            digest = fingerprint((source_digest(), repr(inputs)))
            self._stem = out.name[:100]
            self._path = out.with_name(f"{self._stem}.{digest[:_FINGERPRINT_DIGITS]}.partial")

    def earlier(self) -> Iterator[tuple[Any, Any]]:
        """The keys and answers that were added before. It also shows that more can be."""
        if self._path is None:
            return
        with faults_named(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a+b") as file:
                file.seek(0)
                for line in file:
                    with suppress(ValueError, TypeError):  # A kill may have cut a line short.
                        key, answer = json.loads(line)
                        yield key, answer

    def add(self, key: object, answer: object) -> None:
        if self._path is not None:
            with faults_named(self._path), self._path.open("a", encoding="utf-8") as file:
                # The line break comes first, to end a line that was cut short.
                file.write(f"\n{json.dumps([key, answer])}")

    def remove(self) -> None:
        """Once `out` is written, this journal and any that other inputs left for it are spent."""
        if self._path is not None:
            pattern = f"{glob.escape(self._stem)}.{'[0-9a-f]' * _FINGERPRINT_DIGITS}.partial"
            for path in self._path.parent.glob(pattern):
                remove(path)
