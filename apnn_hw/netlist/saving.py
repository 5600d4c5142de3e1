"""Writing a document as TOML, with its large arrays in files beside it."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from apnn_hw.errors import InputError
from apnn_hw.files import Table, read_table, replacing, together, write_text
from apnn_hw.files.foreign import split_name
from apnn_hw.files.writing import require_suffix
from apnn_hw.netlist.document import Document, Keys, digest, is_sparse

__all__ = ["save"]

_MOST_INLINE_VALUES = 64
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


@together()
def save(document: Document, path: Path, comments: dict[str, str]) -> None:
    """`comments` go above the keys or tables at their dotted paths; "" is the top of the file."""
    require_suffix(path, "netlist")
    lines: list[str] = []

    def comment(keys: Keys) -> None:
        text = comments.get(".".join(keys), "")
        lines.extend(
            f"# {''.join(filter(str.isprintable, line))}".rstrip() for line in text.splitlines()
        )

    def write(table: Document, keys: Keys) -> None:
        values = {key: value for key, value in table.items() if not isinstance(value, dict)}
        if keys and (values or not table):
            lines.append("")
            comment(keys)
            lines.append(f"[{'.'.join(map(_key, keys))}]")
        for key, value in values.items():
            comment((*keys, key))
            lines.append(f"{_key(key)} = {_text(_stored(value, (*keys, key), path))}")
        for key, value in table.items():
            if isinstance(value, dict):
                write(value, (*keys, key))

    comment(())
    write(document, ())
    # The netlist goes last, so that it never names a file that is not yet whole.
    write_text(path, "\n".join(lines) + "\n")


def _key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else _text(key)


def _text(value: Any) -> str:
    if isinstance(value, list):
        items = list(map(_text, value))
        if len(value) > 1 and isinstance(value[0], list) and sum(map(len, items)) > 70:
            return "[\n" + "".join(f"    {item},\n" for item in items) + "]"
        return f"[{', '.join(items)}]"
    value = value.item() if isinstance(value, np.generic) else value
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")


def _stored(value: Any, keys: Keys, netlist: Path) -> Any:
    """The value itself if it is small, or else the name of a file that now holds it."""
    if isinstance(value, Table):
        return _copied(value, keys, netlist)
    if is_sparse(value):
        from scipy.sparse import save_npz

        target = _beside(netlist, keys, value, ".npz")
        with replacing(target, "wb") as file:
            save_npz(file, value.tocsr())
        return target.name
    if not isinstance(value, np.ndarray):
        return value
    if value.size <= _MOST_INLINE_VALUES or value.dtype.kind not in "iuf":
        return (value.astype(int) if value.dtype == bool else value).tolist()
    target = _beside(netlist, keys, value, ".npy")
    with replacing(target, "wb") as file:
        np.save(file, value)
    return target.name


def _beside(netlist: Path, keys: Keys, value: Any, suffix: str) -> Path:
    """Named by its content, so that saving again cannot spoil a netlist that is already there."""
    words = (
        re.sub(r"[^A-Za-z0-9_]", "", key)[:20] for key in keys if key not in ("layers", "from")
    )
    return netlist.with_name(f"{netlist.stem}-{'-'.join(words)}-{digest({'': value})[:8]}{suffix}")


def _copied(table: Table, keys: Keys, netlist: Path) -> str:
    if read_table(table.path).digest != table.digest:
        raise InputError(f"{table.path}: it has changed since it was read; load the netlist again")
    source, name = split_name(table.path)
    variable, folder = f":{name}" if name else "", netlist.parent.resolve()
    if source.resolve().is_relative_to(folder):
        return source.resolve().relative_to(folder).as_posix() + variable
    target = _beside(netlist, keys, table, source.suffix)
    with replacing(target, "wb") as file:
        file.write(source.read_bytes())
    return target.name + variable
