"""Print each comparison as a row of a Markdown table. Arguments choose groups by name."""

import sys
from importlib import import_module

GROUPS = ["synchronous", "asynchronous"]


def _milliseconds(seconds):
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"


def main(groups):
    print("| work | peer | peer took | apnn_hw took | ratio | target |")
    print("| --- | --- | --: | --: | --: | --: |")
    for group in groups:
        for comparisons in import_module(f"experiments.benchmark.{group}").COMPARISONS:
            for row in comparisons():
                ratio = f"{row.ratio:,.0f}×" if row.ratio >= 20 else f"{row.ratio:.2g}×"
                cells = (row.work, row.peer, _milliseconds(row.peer_s), _milliseconds(row.ours_s))
                missed = " (missed)" if row.ratio < row.target else ""
                print(f"| {' | '.join(cells)} | {ratio} | {row.target:,}×{missed} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or GROUPS)
