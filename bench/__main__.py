"""Times a file of queries on Tamis and its peers, and checks every answer against DuckDB's."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

from bench import compare, generate, options, report, tables, workload
from bench.check.judge import Judge
from bench.dataset import Dataset
from bench.engines import registry, tamis_api
from bench.engines.duckdb import DuckDB
from bench.errors import BenchError
from bench.markdown import print_heading
from bench.measure import in_fresh_process
from bench.options import positive

log = logging.getLogger("bench")


def query_numbers(text: str) -> list[int]:
    """Parse a list such as 12,14."""
    return [int(number) for number in text.split(",")]


def arguments() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    modes = parser.add_subparsers(dest="mode", required=True)
    hits = modes.add_parser("hits", help="synthetic web analytics, or ClickBench's own file")
    events = modes.add_parser("events", help="a synthetic log in many small segments")
    file = modes.add_parser("file", help="any Parquet or CSV file")

    hits.add_argument("--order", choices=generate.ORDERS, default="counter", help="of the rows")
    hits.add_argument("--parquet", type=Path, help="ClickBench's hits.parquet, to use instead")
    file.add_argument("file", type=Path, help="Parquet if it ends in .parquet, else CSV")
    file.add_argument("--table", help="what the queries call it (the file's name)")
    file.add_argument("--null", default="", help="a CSV field that means NULL, such as NA")
    for mode, rows in ((hits, tables.HITS_ROWS), (events, tables.EVENTS_ROWS)):
        mode.add_argument("--rows", type=positive, default=rows, help="to generate (%(default)s)")
        mode.add_argument("--seed", type=int, default=1, help="of the table (%(default)s)")

    for mode in (hits, events, file):
        add = mode.add_argument
        add("queries", type=Path, help="a file of queries, each ended by a semicolon")
        add("--only", type=query_numbers, metavar="N,N", help="queries to run, numbered from 0")
        add("--runs", type=positive, default=3, help="a fixed query's time is the best of these")
        add("--draws", type=positive, default=20, help="one with placeholders: the median of these")
        add("--memory", action="store_true", help="also measure each engine's peak memory")
        add("--stream", action="store_true", help="for large results: call StreamQuery")
        add("--restarted", action="store_true", help="time each query as an engine's first")
        options.add_shared(mode, ["duckdb", "clickhouse", *(["questdb"] if mode is hits else [])])
    return parser.parse_args()


def dataset_for(args: argparse.Namespace, work: Path) -> Dataset:
    """Return the table that the command line names."""
    if args.mode == "file":
        return tables.user_file(work, args.file, args.table, args.null)
    if args.mode == "events":
        return tables.events(work, args.rows, args.seed)
    if args.parquet:
        return tables.clickbench_hits(work, args.parquet)
    return tables.hits(work, args.rows, args.order, args.seed)


def chosen_queries(args: argparse.Namespace) -> list[workload.Template]:
    """Read the queries that the command line names."""
    templates = workload.read(args.queries)
    numbers = args.only or range(len(templates))
    if missing := [n for n in numbers if n not in range(len(templates))]:
        message = f"{args.queries} has queries 0 to {len(templates) - 1}, and no {missing[0]}"
        raise BenchError(message)
    return [template for template in templates if template.number in numbers]


def main() -> bool:
    """Print the report, and say whether Tamis answered everything rightly."""
    args = arguments()
    settings = replace(options.settings(args, stream=args.stream), restarted=args.restarted)
    # A misspelt switch should fail now, not after a long load.
    tamis_api.diagnostics(settings.diagnostics)
    templates = chosen_queries(args)
    dataset = dataset_for(args, settings.work)

    oracle = DuckDB(dataset, settings)
    in_fresh_process(oracle.ensure_loaded, again="duckdb" in args.reload)
    with oracle.open() as db:
        values = workload.Values(db, args.values_seed)
        plans = [compare.plan(template, values, args.runs, args.draws) for template in templates]
        judge = Judge(db, dataset.home)
        log.info("preparing reference answers")
        for plan in plans:
            for sql in plan.timed:
                judge.reference(sql)
        tamis, *peers = (
            compare.run(
                registry.engine(name, dataset, settings),
                plans,
                judge,
                reload=name in args.reload and name != "duckdb",
                memory=args.memory,
            )
            for name in ("tamis", *args.peers)
        )

    print_heading(dataset.home.name, "bench")
    print()
    print(report.render(tamis, peers))
    return all(isinstance(outcome, compare.Timing) for outcome in tamis.outcomes.values())


if __name__ == "__main__":
    options.exit_with(main)
