"""A netlist as nested dictionaries: its keys spelt one way, and its files read in."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, get_args, get_origin

import numpy as np

from apnn_hw.circuit import Curve
from apnn_hw.errors import InputError, choose, located, quoted
from apnn_hw.files import Table, is_table_path, read_table
from apnn_hw.files.foreign import MEMORIES, split_name
from apnn_hw.hardware.technology import technology_table
from apnn_hw.netlist.kept import fingerprint
from apnn_hw.netlist.keys.fields import Section
from apnn_hw.netlist.keys.schema import LAYER_KEYS, LINK_KEYS, LayerSpec, LinkSpec, NetlistSpec
from apnn_hw.netlist.keys.timing import DelaySpec

__all__ = [
    "LAYER_DEFAULTS",
    "LINK_DEFAULTS",
    "NETWORK_TABLES",
    "Document",
    "Keys",
    "canonical",
    "child",
    "digest",
    "dotted",
    "is_sparse",
    "leaves",
]

Document: TypeAlias = dict[str, Any]
Keys: TypeAlias = tuple[str, ...]

_OWN_KEYS = {name for name, key in (LAYER_KEYS | LINK_KEYS).items() if not key.has_default}
_LONGEST_NAME = 200
_MOST_SPELT_OUT = 4_000_000
"""Stored digests hash an array as text, which a larger one has no memory for."""


@cache
def _children(section: type[Section]) -> dict[str, Any]:
    """What each key holds: a `Section`, a list of one for tables that users name, or None."""
    children: dict[str, Any] = {}
    for name, field in section.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        inner = next((k for k in kinds if isinstance(k, type) and issubclass(k, Section)), None)
        named = inner and get_origin(field.annotation) is dict
        children[field.alias or name] = [inner] if named else inner
    return children | ({"delay": DelaySpec} if section is LinkSpec else {})


LAYER_DEFAULTS = {k: v for k, v in _children(LayerSpec).items() if k not in _OWN_KEYS}
LINK_DEFAULTS = {k: v for k, v in _children(LinkSpec).items() if k not in _OWN_KEYS}
_TOP = _children(NetlistSpec) | {"defaults": LAYER_DEFAULTS | LINK_DEFAULTS}
NETWORK_TABLES = ("library", "defaults", "layers")
"""The tables that say what is computed. An `[origin]` has its own."""
_TOP["origin"] = {name: _TOP[name] for name in NETWORK_TABLES}


def dotted(keys: Sequence[str]) -> str:
    return ".".join(key if re.fullmatch(r"[\w*-]+", key) else f'"{key}"' for key in keys)


def child(shape: Any, key: object, keys: Keys) -> tuple[str, Any]:
    """The true spelling of a key in the table at `keys`, and the shape of what it holds."""
    with located(dotted(keys) or None):
        if not keys:
            shape = _TOP
        if isinstance(shape, list):
            if not (isinstance(key, str) and 0 < len(key) <= _LONGEST_NAME and key.isprintable()):
                raise InputError(
                    f"{quoted(key)} cannot be a name; use 1 to {_LONGEST_NAME} printable characters"
                )
            return key, shape[0]
        if shape is None:
            raise InputError(
                f"this is not a table, so it has no key {quoted(key)}; give it a value"
            )
        if keys == ("defaults",) and str(key).lower() in _OWN_KEYS:
            raise InputError(f"{quoted(key)} cannot have a default; set it on each layer or link")
        children = shape if isinstance(shape, dict) else _children(shape)
        name = choose(key, children, "key")
        return name, children[name]


def canonical(
    value: Any, folders: Sequence[Path], shape: Any = None, keys: Keys = (), word: Any = None
) -> Any:
    """A private copy of a value, with keys checked and respelt, named files read, and a
    Python function made a table. `word` is the weight format of the tables around it."""
    if keys == ("technology",):
        return technology_table(value, folders)
    if isinstance(value, Mapping):
        table: Document = {}
        for own in value.get("defaults"), value:
            word = own.get("weight_format", word) if isinstance(own, Mapping) else word
        for key, inner in value.items():
            name, inner_shape = child(shape, key, keys)
            if name in table:
                raise InputError(f"{dotted((*keys, name))}: this key is given twice; remove one")
            if inner is not None:
                table[name] = canonical(inner, folders, inner_shape, (*keys, name), word)
        return table
    if isinstance(value, Path) or (
        isinstance(value, str) and keys != ("name",) and is_table_path(value)
    ):
        if keys[-1:] == ("weights",) and Path(value).suffix.lower() in MEMORIES and word:
            # The codes keep this meaning, whatever format they are later rounded to.
            value = f"{value}:{word}"
        paths = [folder / value for folder in folders]
        with located(dotted(keys)):
            return read_table(next((p for p in paths if split_name(p)[0].is_file()), paths[0]))
    if callable(value) and keys[-1:] == ("function",):
        with located(dotted(keys)):
            curve = Curve.sampled(value)
        return np.c_[curve.sums, curve.values]
    if isinstance(value, np.ndarray) or is_sparse(value):
        return value.copy()
    if isinstance(value, (list, tuple)):
        return [
            list(item) if isinstance(item, (list, tuple, np.ndarray)) else item for item in value
        ]
    return value.item() if isinstance(value, np.generic) else value


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")


def leaves(table: Document, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*keys, key))
        else:
            yield (*keys, key), value


def digest(document: Document) -> str:
    """A hash of all that a document says, including its files' contents but not their names."""
    hashed = hashlib.sha256()
    for keys, value in leaves(document):
        if is_sparse(value):
            links = value.tocoo()
            value = np.r_[links.shape, links.row, links.col, links.data]
        if isinstance(value, np.ndarray) and value.size > _MOST_SPELT_OUT:
            value = fingerprint(value)
        if isinstance(value, np.ndarray):
            numeric = value.dtype.kind in "biuf"
            value = (
                value.shape,
                value.astype(float).tobytes().hex() if numeric else value.tolist(),
            )
        hashed.update(repr((keys, value.digest if isinstance(value, Table) else value)).encode())
    return hashed.hexdigest()
