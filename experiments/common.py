"""What the experiments share."""

import argparse
import re
from pathlib import Path

from apnn_hw.files import write_text

ROOT = Path(__file__).parents[1]
NETLISTS = ROOT / "netlists"


def parser(description):
    """Every experiment takes --out and --quick."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--out", type=Path, default=ROOT / "docs/figures", help="for figures")
    options.add_argument("--quick", action="store_true", help="a small version that edits no page")
    return options


def line(cells):
    return f"| {' | '.join(map(str, cells))} |\n"


def print_table(header, rows):
    """Print a Markdown table as its rows are measured, and give the rows."""
    print(line(header) + line(["---"] * len(header)), end="")
    printed = []
    for row in rows:
        print(line(row), end="", flush=True)
        printed.append(row)
    return printed


def find_table(name):
    """The page that has the line `<!-- name -->`, and the match of the table below that line."""
    for page in sorted((ROOT / "docs").rglob("*.md")):
        if table := re.search(rf"(?<=<!-- {name} -->\n)(\|.*\n)*", page.read_text("utf-8")):
            return page, table
    raise SystemExit(f"No page of docs/ has the line <!-- {name} -->.")


def read_rows(name):
    """The cells that a table of the manual holds now, without its header."""
    return [text[2:-2].split(" | ") for text in find_table(name)[1][0].splitlines()[2:]]


def write_table(name, header, rows):
    """Replace a table of the manual."""
    page, old = find_table(name)
    new = "".join(map(line, (header, ["---"] * len(header), *rows)))
    write_text(page, old.string[: old.start()] + new + old.string[old.end() :])


def publish(options, name, header, rows):
    """Print a table, and unless the run is --quick, write it into the manual."""
    rows = print_table(header, rows)
    if not options.quick:
        write_table(name, header, rows)


def publish_some(options, name, header, rows):
    """As `publish`, but the table keeps each row whose first cell is not among the new ones."""
    rows = print_table(header, rows)
    if not options.quick:
        write_table(name, header, {row[0]: row for row in (*read_rows(name), *rows)}.values())
