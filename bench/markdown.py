"""Markdown tables that also read well in a terminal."""

import shlex
import sys
from collections.abc import Iterable, Sequence

from bench.engines.base import CORES


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Align the first column to the left, and the others to the right."""
    lines = [header, *rows]
    first, *rest = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in rest)])
    padded = ([line[0].ljust(first), *map(str.rjust, line[1:], rest)] for line in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def figure(value: float) -> str:
    """Show three digits or more, with no exponent, and no more than three decimals."""
    decimals = sum(value < bound for bound in (100, 10, 1))
    return f"{value:,.{decimals}f}"


def print_heading(table_name: str, module: str) -> None:
    """Say what was measured, on how many cores, and by which command."""
    print(f"## {table_name}, {CORES} cores\n")
    print(f"`python -m {module} {shlex.join(sys.argv[1:])}`")


def print_failures(faults: list[str]) -> None:
    """List what went wrong, if anything did."""
    if faults:
        print("\n### Failures\n", *(f"- {fault}" for fault in faults), sep="\n")
