"""`gridwarp check` and `gridwarp selftest`. The command itself is in the package _gridwarp.

check.py       starts the program, and prints the report
watch.py       in each of its processes, runs gridwarp beside the original
trial.py       makes one such extra call
ledger.py      carries what they found to the command
report.py      sums it up, and estimates the gain
difference.py  how far apart two results are
selftest.py    runs and prints the cases of selftest_cases.py
"""

from collections.abc import Sequence


def format_table(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """`alignments` has a < or a > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(alignments, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)
