"""Measure everything on the performance page, and rewrite its tables.

A group is a module with lists of generators: `COMPARISONS` of `Comparison`, `BUDGETS` of
(work, seconds, budget in seconds), and `TABLES` of a header and rows. Naming groups renews only
their rows. --quick prints a few rows, and writes nothing.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from itertools import islice

from apnn_hw.files import write_csv
from experiments.benchmark.harness import duration
from experiments.common import line, parser, read_rows, write_table

GROUPS = [
    *("synchronous", "asynchronous", "verilator", "analog", "tiles"),
    *("growth", "training", "tables", "verdict", "sweep", "pruning", "machines", "explore"),
    *("styles", "commands"),
]
BESIDE_THE_PAGE = ("every_style", "every_command", "every_machine")
"""These long tables go to CSV files."""
HEADERS = {
    "comparisons": ("work", "peer", "peer took", "apnn_hw took", "ratio", "target"),
    "budgets": ("work", "took", "budget"),
}


def rows_of(group):
    """Each row's table and cells."""
    module = import_module(f"experiments.benchmark.{group}")
    for measure in getattr(module, "COMPARISONS", ()):
        for row in measure():
            ratio = f"{row.ratio:,.0f}×" if row.ratio >= 20 else f"{row.ratio:.2f}×"
            target = f"{row.target:,}×" + " (missed)" * bool(row.ratio < row.target)
            times = map(duration, (row.peer_s, row.ours_s))
            yield "comparisons", (row.work, row.peer, *times, ratio, target)
    for measure in getattr(module, "BUDGETS", ()):
        for work, seconds, budget_s in measure():
            budget = f"{budget_s:g} s" + " (missed)" * (seconds > budget_s)
            yield "budgets", (work, duration(seconds), budget)
    for measure in getattr(module, "TABLES", ()):
        yield from ((measure.__name__, cells) for cells in measure())


def measure(group, most=None):
    rows = []
    for table, cells in islice(rows_of(group), most):
        print(line(cells), end="", flush=True)
        rows.append((table, cells))
    return rows


def renew(name, rows, *, keep_others):
    """Put new rows in one table. A row is known by its work, and its peer if any."""

    def key(cells):
        return cells[0].partition(" (")[0], cells[1] if name == "comparisons" else ""

    header, *new = [HEADERS[name], *rows] if name in HEADERS else rows
    old = read_rows(name) if keep_others else []
    write_table(name, header, {key(cells): cells for cells in (*old, *new)}.values())


def main():
    options = parser(__doc__)
    options.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    asked, tables = options.parse_args(), {}
    if asked.quick:
        for group in asked.groups or GROUPS[:2]:
            measure(group, most=2)
        return
    for group in asked.groups or GROUPS:
        # A process for each group, so that none inherits another's memory or threads.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            for table, cells in fresh.submit(measure, group).result():
                tables.setdefault(table, []).append(cells)
        # What is measured is kept even if a later group fails. Only a whole run drops old rows.
        is_whole = not asked.groups and group == GROUPS[-1]
        for name, rows in tables.items():
            if name in BESIDE_THE_PAGE:
                write_csv(asked.out / f"{name}.csv", rows[0], rows[1:])
            else:
                renew(name, rows, keep_others=not is_whole)
