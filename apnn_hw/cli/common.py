"""How commands print."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

__all__ = ["number", "print_json", "table"]


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null."""
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        finite = all(type(item) is float for item in value) and math.isfinite(sum(value))
        return value if finite else [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def print_json(data: Mapping[str, Any]) -> None:
    """Print one object on one line. An iterator in it becomes a list, which is never held whole."""
    print(end="{")
    for place, (key, value) in enumerate(data.items()):
        print(end=f"{', ' * bool(place)}{json.dumps(str(key))}: ")
        if not isinstance(value, Iterator):
            print(end=json.dumps(_plain(value)))
            continue
        print(end="[")
        for index, item in enumerate(value):
            print(end=", " * bool(index) + json.dumps(_plain(item)))
        print(end="]")
    print("}")


def number(value: Any) -> str:
    """Four significant digits, with whole numbers in full."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float):
        return (
            "-" if math.isnan(value) else f"{value:,.0f}" if 1e4 <= value < 1e9 else f"{value:.4g}"
        )
    return f"{value:,}" if type(value) is int else "-" if value is None else str(value)


def table(rows: Iterable[Sequence[Any]]) -> str:
    """Plain aligned columns, which survive a pipe and treat no text as markup."""
    cells = [[number(cell) for cell in row] for row in rows]
    widths = [
        max(len(row[i]) for row in cells if i < len(row)) for i in range(max(map(len, cells)))
    ]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
