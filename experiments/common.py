"""What the experiments share."""

import argparse
from pathlib import Path

ROOT = Path(__file__).parents[1]
NETLISTS = ROOT / "netlists"


def parser(description):
    """Every experiment takes --out and --quick."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--out", type=Path, default=ROOT / "docs/figures", help="for figures")
    options.add_argument("--quick", action="store_true", help="a small version, for tests")
    return options


def print_table(header, rows):
    """As Markdown, ready for the docs."""
    for row in (header, ["---"] * len(header)):
        print(f"| {' | '.join(row)} |")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
