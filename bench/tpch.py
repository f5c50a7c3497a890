"""Times TPC-H's queries on Tamis and DuckDB, and checks every answer against DuckDB's."""

import argparse
import logging
import re
import sysconfig
import tempfile
from dataclasses import replace
from pathlib import Path

from bench import compare, options, report, workload
from bench.check.judge import Judge
from bench.dataset import Dataset
from bench.engines.duckdb import DuckDB
from bench.engines.process import run_to_end
from bench.engines.tamis import Tamis
from bench.errors import BenchError
from bench.markdown import print_heading
from bench.measure import Plan, in_fresh_process

GENERATOR = Path(sysconfig.get_path("scripts")) / "tpchgen-cli"

log = logging.getLogger("bench")


def tables_of(dataset: Dataset) -> list[Dataset]:
    """Split a folder of Parquet files into tables that share one database."""
    files = sorted(dataset.parquet.glob("*.parquet"))
    return [replace(dataset, table=file.stem, parquet=file) for file in files]


class TamisOfFolder(Tamis):
    """Holds a table for each file."""

    def load(self) -> None:
        """Load one after another."""
        for table in tables_of(self.dataset):
            Tamis(table, self.settings).load()


class DuckDBOfFolder(DuckDB):
    """Holds a table for each file."""

    def load(self) -> None:
        """Load one after another."""
        for table in tables_of(self.dataset):
            DuckDB(table, self.settings).load()


def generated(work: Path, scale: float) -> Dataset:
    """Return the eight tables, as a folder of Parquet files."""
    home = work / f"tpch-{scale:g}"
    folder = home / "tables"
    if not folder.exists():
        log.info("writing %s", folder)
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            partial = Path(scratch) / "tables"
            run_to_end([GENERATOR, "parquet", f"--scale-factor={scale}", f"--output-dir={partial}"])
            partial.rename(folder)
    return Dataset("tpch", folder, home)


def read_queries(folder: Path) -> dict[int, str]:
    """Read q1.sql or q01.sql and so on, by their numbers."""
    queries = {}
    for file in folder.glob("*.sql"):
        if name := re.fullmatch(r"q?(\d+)", file.stem):
            query, *more = workload.read(file)
            if more:
                message = f"{file} holds several statements: write a view as WITH"
                raise BenchError(message)
            queries[int(name[1])] = query.sql
    if not queries:
        message = f"{folder} holds no files named like q01.sql"
        raise BenchError(message)
    return dict(sorted(queries.items()))


def arguments() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(prog="python -m bench.tpch", description=__doc__)
    add = parser.add_argument
    add("queries", type=Path, help="a folder with q01.sql to q22.sql")
    add("--scale", type=float, default=1, help="1 gives six million line items (%(default)s)")
    add("--only", type=int, nargs="+", metavar="N", help="queries to run, numbered from 1")
    add("--runs", type=options.positive, default=3, help="a query's time is the best of these")
    options.add_shared(parser, ["duckdb"])
    args = parser.parse_args()
    if not args.scale > 0:
        parser.error("--scale must be above 0")
    return args


def main() -> bool:
    """Print the report, and say whether Tamis answered everything rightly."""
    args = arguments()
    settings = options.settings(args, stream=True)
    queries = read_queries(args.queries)
    if missing := set(args.only or ()) - set(queries):
        message = f"{args.queries} has no query {min(missing)}"
        raise BenchError(message)
    plans = [
        Plan(number, [queries[number]], [queries[number]] * args.runs, varies=False)
        for number in args.only or queries
    ]
    dataset = generated(settings.work, args.scale)

    oracle = DuckDBOfFolder(dataset, settings)
    in_fresh_process(oracle.ensure_loaded, again="duckdb" in args.reload)
    with oracle.open() as db:
        judge = Judge(db, dataset.home)
        log.info("preparing reference answers")
        for plan in plans:
            judge.reference(plan.timed[0])
        engine = TamisOfFolder(dataset, settings)
        tamis = compare.run(engine, plans, judge, reload="tamis" in args.reload, memory=False)
        peers = [compare.run(oracle, plans, judge, reload=False, memory=False) for _ in args.peers]

    print_heading(dataset.home.name, "bench.tpch")
    print()
    print(report.render(tamis, peers))
    return all(isinstance(outcome, compare.Timing) for outcome in tamis.outcomes.values())


if __name__ == "__main__":
    options.exit_with(main)
