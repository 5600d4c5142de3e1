"""Measure everything on the performance page, and rewrite its tables.

A group is a module with lists of generators: `COMPARISONS` of `Comparison`, `BUDGETS` of
(work, seconds, budget in seconds), and `TABLES` of a header and rows. Naming groups, or --quick,
only prints.
"""

import re
from importlib import import_module
from itertools import islice

from apnn_hw.files import write_text
from experiments.benchmark.harness import duration
from experiments.common import ROOT, parser

GROUPS = [
    *("synchronous", "asynchronous", "verilator", "analog"),
    *("growth", "training", "verdict", "sweep", "pruning", "explore"),
    *("styles", "commands"),
]
HEADERS = {
    "comparisons": ("work", "peer", "peer took", "apnn_hw took", "ratio", "target"),
    "budgets": ("work", "took", "budget"),
}
PAGE = ROOT / "docs/performance.md"


def rows_of(group):
    """Each row's table and cells."""
    module = import_module(f"experiments.benchmark.{group}")
    for measure in getattr(module, "COMPARISONS", ()):
        for row in measure():
            ratio = f"{row.ratio:,.0f}×" if row.ratio >= 20 else f"{row.ratio:.2f}×"
            target = f"{row.target:,}×" + " (missed)" * (row.ratio < row.target)
            times = map(duration, (row.peer_s, row.ours_s))
            yield "comparisons", (row.work, row.peer, *times, ratio, target)
    for measure in getattr(module, "BUDGETS", ()):
        for work, seconds, budget_s in measure():
            budget = f"{budget_s:g} s" + " (missed)" * (seconds > budget_s)
            yield "budgets", (work, duration(seconds), budget)
    for measure in getattr(module, "TABLES", ()):
        yield from ((measure.__name__, cells) for cells in measure())


def line(cells):
    return f"| {' | '.join(cells)} |\n"


def main():
    options = parser(__doc__)
    options.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    asked = options.parse_args()
    tables = {name: [header] for name, header in HEADERS.items()}
    for group in asked.groups or (GROUPS[:2] if asked.quick else GROUPS):
        for table, cells in islice(rows_of(group), 2 if asked.quick else None):
            print(line(cells), end="", flush=True)
            tables.setdefault(table, []).append(cells)
    if asked.groups or asked.quick:
        return
    page = PAGE.read_text(encoding="utf-8")
    for name, (header, *rows) in tables.items():
        text = "".join(map(line, (header, ["---"] * len(header), *rows)))
        page = re.sub(rf"(?<=<!-- {name} -->\n)(\|.*\n)*", lambda _, text=text: text, page)
    write_text(PAGE, page)


if __name__ == "__main__":
    main()
