"""Measures paced writers, and queries after many small appends against those after one load."""

import argparse
import dataclasses
import statistics
from pathlib import Path

from bench import compare, markdown, options, tables, workload
from bench.appends import writers
from bench.appends.engines import Appended, Bulk
from bench.appends.table_api import open_table
from bench.check.judge import Judge
from bench.compare import Failure, Results, Timing
from bench.dataset import Dataset
from bench.engines.base import Settings
from bench.engines.duckdb import DuckDB
from bench.engines.tamis import Tamis
from bench.markdown import figure, print_failures, print_heading
from bench.measure import in_fresh_process
from bench.options import positive

PARTS = ["writers", "compaction"]
QUERIES = Path(__file__).resolve().parents[1] / "queries" / "events.sql"


def arguments() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(prog="python -m bench.appends", description=__doc__)
    add = parser.add_argument
    add("--only", type=options.names_from(PARTS), default=PARTS, help=f"of {','.join(PARTS)}")
    add("--writers", type=positive, default=16, help="each appends once a second (%(default)s)")
    add("--seconds", type=positive, default=60, help="of the writers (%(default)s)")
    add("--appends", type=positive, default=10_000, help="before compaction (%(default)s)")
    add("--append-rows", type=positive, default=200, help="in each append (%(default)s)")
    add("--ask", action="store_true", help="call Compact instead of waiting for the background")
    add("--queries", type=Path, default=QUERIES, help="on the events table (%(default)s)")
    add("--runs", type=positive, default=20, help="of a fixed query (%(default)s)")
    add("--draws", type=positive, default=50, help="of one with placeholders (%(default)s)")
    add("--seed", type=int, default=1, help="of the table (%(default)s)")
    options.add_shared(parser, peers=[])
    return parser.parse_args()


def compaction(args: argparse.Namespace, dataset: Dataset, settings: Settings) -> list[str]:
    """Print the comparison, and return what went wrong."""
    engines = [Bulk(dataset, settings), Appended(dataset, settings, args.append_rows, ask=args.ask)]
    in_fresh_process(DuckDB(dataset, settings).ensure_loaded)
    with DuckDB(dataset, settings).open() as db:
        judge, values = Judge(db, dataset.home), workload.Values(db, args.values_seed)
        templates = workload.read(args.queries)
        plans = [compare.plan(template, values, args.runs, args.draws) for template in templates]
        # Both are loaded before either is timed, so that the timings are close together.
        for engine in engines:
            in_fresh_process(engine.ensure_loaded, again=True)
        results = [compare.run(it, plans, judge, reload=False, memory=False) for it in engines]
    header = ["", "Versions", "Files", "Segments", "MB"]
    print(f"\n### After {args.appends:,} appends of {args.append_rows} rows\n")
    print(markdown.table(header, map(layout, engines)), end="\n\n")
    print(timings(*results))
    return [
        f"{result.name}, query {number}: {outcome.detail}"
        for result in results
        for number, outcome in result.outcomes.items()
        if isinstance(outcome, Failure)
    ]


def layout(engine: Tamis) -> list[str]:
    """Describe the table that the queries ran on."""
    with engine.connect() as session, open_table(session.address, engine.dataset.table) as table:
        found = table.describe()
    counts = (f"{count:,}" for count in (found.version, found.files, found.segments))
    return [engine.name, *counts, figure(found.bytes / 1e6)]


def timings(bulk: Results, appended: Results) -> str:
    """Compare the queries that both answered rightly."""
    pairs = {
        number: (first.seconds, second.seconds)
        for number, first in bulk.outcomes.items()
        if isinstance(first, Timing) and isinstance(second := appended.outcomes[number], Timing)
    }
    rows = [
        [str(number), figure(1000 * first), figure(1000 * second), f"{second / first:.2f}"]
        for number, (first, second) in pairs.items()
    ]
    if pairs:
        mean = statistics.geometric_mean(second / first for first, second in pairs.values())
        rows.append(["Geometric mean", "", "", f"{mean:.2f}"])
    return markdown.table(["Query", f"{bulk.name}, ms", f"{appended.name}, ms", "Ratio"], rows)


def main() -> bool:
    """Print the report, and say whether every append and every answer was right."""
    args = arguments()
    settings = options.settings(args)
    events = tables.events(settings.work, args.appends * args.append_rows, args.seed)
    dataset = dataclasses.replace(events, segment_rows=None)
    print_heading(dataset.home.name, "bench.appends")
    faults: list[str] = []
    if "writers" in args.only:
        engine = Bulk(dataset, settings)
        engine.ensure_loaded(again=True)
        with engine.connect() as session:
            text, faults = writers.run(session, args.writers, args.seconds, args.append_rows)
        print(f"\n### Once a second, for {args.seconds} s\n\n{text}")
    if "compaction" in args.only:
        faults += compaction(args, dataset, settings)
    print_failures(faults)
    return not faults


if __name__ == "__main__":
    options.exit_with(main)
