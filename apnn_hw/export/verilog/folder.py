"""Writing an export over an earlier one, and over nothing else."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from apnn_hw.errors import InputError
from apnn_hw.files import read_text, replacing, together, write_text
from apnn_hw.files.writing import remove

__all__ = ["write_folder"]

_MANIFEST = "apnn_files.sha256"
_ENTRY = re.compile(r"^([0-9a-f]{64})  ((?:weights/|tables/)?\w+\.\w+)$", re.MULTILINE)


@together()
def write_folder(folder: Path, files: Mapping[str, Iterable[str]]) -> list[str]:
    """Write each file from its pieces, and remove what is left of an earlier export.

    The manifest says which files are an export's. One that has been edited since is its user's,
    and is not removed; the notes that are returned name those.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: this is a file; name a folder")
    manifest = folder / _MANIFEST
    listed = _ENTRY.findall(read_text(manifest)) if manifest.exists() else []
    earlier = {name: digest for digest, name in listed}
    for name in files:
        if name not in earlier and (folder / name).exists():
            raise InputError(
                f"{folder / name}: no export wrote this file, so none will replace it; "
                "move it, or choose another folder"
            )
    entries = []
    for name, pieces in files.items():
        written = hashlib.sha256()
        with replacing(folder / name, "wb") as file:
            for piece in map(str.encode, pieces):
                file.write(piece)
                written.update(piece)
        entries.append(f"{written.hexdigest()}  {name}\n")
    write_text(manifest, "".join(entries))
    notes = []
    for name, digest in earlier.items():
        if name in files or not (stale := folder / name).is_file():
            continue
        if digest == _digest(stale):
            remove(stale)
        else:
            notes.append(f"{stale} is from an earlier export, and was kept because it was edited")
    return notes


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
