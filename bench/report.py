"""Lays the results out as Markdown."""

import textwrap
from collections import defaultdict
from statistics import geometric_mean

from bench.compare import Failure, Results, Timing
from bench.markdown import figure, table
from bench.memory import MIB

# Enough of a message to name its cause, without a stack trace.
DETAIL_CHARACTERS = 600

# Heading: the field of QueryStats, and what to divide it by.
STATS = {
    "Segments": ("segments_total", 1),
    "Min/max": ("segments_pruned_by_min_max", 1),
    "Bloom": ("segments_pruned_by_bloom", 1),
    "Limit": ("segments_pruned_by_limit", 1),
    "Scanned": ("segments_scanned", 1),
    "Rows": ("rows_scanned", 1),
    "Plan ms": ("plan_micros", 1000),
    "Prune ms": ("prune_micros", 1000),
    "Scan ms": ("scan_micros", 1000),
    "Merge ms": ("merge_micros", 1000),
    "Broker ms": ("total_micros", 1000),
    "Broker CPU ms": ("broker_cpu_micros", 1000),
    "Exchanged KiB": ("bytes_exchanged", 1024),
    "Peak MiB": ("peak_memory_bytes", MIB),
    "Spilled MiB": ("bytes_spilled", MIB),
}


def render(tamis: Results, peers: list[Results]) -> str:
    """Return every section that has something to show."""
    engines = [tamis, *peers]
    sections = {
        "Times (ms)": _times(tamis, peers),
        "Tamis's stats, from the run shown above": _stats(tamis),
        "Loading": _loading(engines),
        "Resident memory in a fresh process (MiB)": _memory(engines),
        "Failures": _failures(engines),
    }
    return "\n\n".join(f"### {title}\n\n{body}" for title, body in sections.items() if body)


def _milliseconds(engine: Results) -> dict[int, float]:
    return {n: o.seconds * 1000 for n, o in engine.outcomes.items() if isinstance(o, Timing)}


def _times(tamis: Results, peers: list[Results]) -> str:
    columns = {engine.name: _milliseconds(engine) for engine in (tamis, *peers)}
    if peers:
        own, *others = columns.values()
        best = {n: min(ms[n] for ms in others if n in ms) for peer in others for n in peer}
        columns["Best peer"] = best
        columns["Best peer / Tamis"] = {n: best[n] / own[n] for n in best if n in own}
    failures = {
        (engine.name, n): outcome.kind
        for engine in (tamis, *peers)
        for n, outcome in engine.outcomes.items()
        if isinstance(outcome, Failure)
    }

    def cell(name: str, n: int) -> str:
        return figure(columns[name][n]) if n in columns[name] else failures.get((name, n), "")

    def mean(values: dict[int, float]) -> str:
        shown = figure(geometric_mean(values.values())) if values else ""
        missing = len(values) < len(tamis.outcomes)
        return f"{shown} ({len(values)} of {len(tamis.outcomes)})" if missing else shown

    rows = [[str(n), *(cell(name, n) for name in columns)] for n in tamis.outcomes]
    return table(["Query", *columns], [*rows, ["Geometric mean", *map(mean, columns.values())]])


def _stats(tamis: Results) -> str:
    def cell(value: int, unit: int) -> str:
        return figure(value / unit) if value and unit > 1 else f"{value:,}"

    rows = [
        [str(n), *(cell(outcome.stats[name], unit) for name, unit in STATS.values())]
        for n, outcome in tamis.outcomes.items()
        if isinstance(outcome, Timing)
    ]
    return table(["Query", *STATS], rows) if rows else ""


def _loading(engines: list[Results]) -> str:
    rows = [
        [engine.name, figure(engine.loaded.seconds), figure(engine.loaded.size_bytes / MIB)]
        for engine in engines
        if engine.loaded
    ]
    return table(["Engine", "Seconds", "On disk, MiB"], rows) if rows else ""


def _memory(engines: list[Results]) -> str:
    rows = [
        [
            engine.name,
            figure(used.idle.anonymous_bytes / MIB),
            figure(used.peak.anonymous_bytes / MIB),
            figure(used.peak.total_bytes / MIB),
            ", ".join(map(str, used.failed)),
        ]
        for engine in engines
        if (used := engine.footprint)
    ]
    header = ["Engine", "Idle, anonymous", "Peak, anonymous", "Peak, total", "Queries not run"]
    return table(header, rows) if rows else ""


def _failures(engines: list[Results]) -> str:
    queries = defaultdict(list)
    for engine in engines:
        for n, outcome in engine.outcomes.items():
            if isinstance(outcome, Failure):
                queries[engine.name, outcome.detail].append(str(n))
    return "\n".join(
        f"- {name}, query {', '.join(numbers)}: {textwrap.shorten(detail, DETAIL_CHARACTERS)}"
        for (name, detail), numbers in queries.items()
    )
