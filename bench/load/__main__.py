"""Puts Tamis under load on the events table, and reports rates, latencies and errors."""

import argparse
import logging
import shutil
from pathlib import Path

from bench import options, tables
from bench.check.judge import Judge
from bench.dataset import EVENTS_SEGMENT_ROWS
from bench.engines import registry
from bench.engines.base import Engine
from bench.engines.duckdb import DuckDB
from bench.engines.tamis import Tamis
from bench.errors import BenchError
from bench.load import overload, peers, summary
from bench.load.calls import Drawer
from bench.load.ghz import Config, Ghz
from bench.load.scenarios import Scenarios
from bench.load.summary import Summary
from bench.markdown import figure, print_failures, print_heading
from bench.measure import in_fresh_process
from bench.options import positive
from bench.workload import Values

SCENARIOS = ["lookups", "dashboard", "top-k", "streaming", "contended", "overload"]
# Generous, as the callers compete with Tamis for the cores.
REFUSAL_MS = 250
# Tamis's default.
DEADLINE_SECONDS = 30
# Enough to show that every scenario works, even with a debug build on a busy machine.
QUICK = {
    "rows": 512 * EVENTS_SEGMENT_ROWS,
    "seconds": 1,
    "overload_seconds": 2,
    "callers": 640,
    "refusal_ms": 10_000,
    "deadline": 300,
}
OVERLOAD_QUERIES = Path(__file__).with_name("overload.sql")
# Each needs a reference answer, so there are few.
OVERLOAD_DRAWS = 16

log = logging.getLogger("bench")


def arguments() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(prog="python -m bench.load", description=__doc__)
    add = parser.add_argument
    only = options.names_from(SCENARIOS)
    add("--only", type=only, default=SCENARIOS, help=f"of {','.join(SCENARIOS)}")
    add("--quick", action="store_true", help="default to a tiny table and short runs, as for CI")
    add("--ghz", default="ghz", help="the program (%(default)s)")
    add("--rows", type=positive, default=tables.EVENTS_ROWS, help="to generate (%(default)s)")
    add("--seed", type=int, default=1, help="of the table (%(default)s)")
    add("--seconds", type=positive, default=20, help="of each ghz scenario (%(default)s)")
    add("--overload-seconds", type=positive, default=60, help="of the overload (%(default)s)")
    add("--callers", type=positive, default=2560, help="in the overload (%(default)s)")
    add("--refusal-ms", type=positive, default=REFUSAL_MS, help="at the p99, at most (%(default)s)")
    add("--deadline", type=positive, default=DEADLINE_SECONDS, help="in the overload (%(default)s)")
    options.add_shared(parser, ["duckdb", "clickhouse"])
    if parser.parse_args().quick:
        parser.set_defaults(**QUICK)
    return parser.parse_args()


def find_ghz(program: str) -> Path:
    """Look the program up as a shell would."""
    if found := shutil.which(program):
        return Path(found).resolve()
    message = f"cannot find {program}: go install github.com/bojand/ghz/cmd/ghz@latest"
    raise BenchError(message)


def peer_rate(peer: Engine, statements: list[str], seconds: int) -> Summary:
    """Measure a peer's lookups."""
    log.info("running lookups on %s", peer.name)
    return in_fresh_process(peers.best_rate, peer, statements, seconds)


def main() -> bool:
    """Print the report, and say whether every call ended as it should."""
    args = arguments()
    settings = options.settings(args)
    driven = [name for name in args.only if name != "overload"]
    program = find_ghz(args.ghz) if driven else Path(args.ghz)
    dataset = tables.events(settings.work, args.rows, args.seed)
    rivals = args.peers if "lookups" in driven else []
    for name in dict.fromkeys(["duckdb", "tamis", *rivals]):
        engine = registry.engine(name, dataset, settings)
        in_fresh_process(engine.ensure_loaded, again=name in args.reload)

    print_heading(dataset.home.name, "bench.load")
    with DuckDB(dataset, settings).open() as db:
        judge = Judge(db, dataset.home)
        drawer = Drawer(Values(db, args.values_seed), settings.diagnostics)
        with Tamis(dataset, settings).connect() as tamis:
            ghz = Ghz(program, tamis.address, dataset.home / "ghz")
            scenarios = Scenarios(tamis, ghz, judge, drawer)
            summaries = [row for name in driven for row in scenarios.run(name, args.seconds)]
            faults = scenarios.faults
            if summaries:
                print(f"\n### Under ghz\n\n{summary.render(summaries)}")
            if "overload" in args.only:
                log.info("running overload")
                calls = drawer.calls(OVERLOAD_QUERIES, OVERLOAD_DRAWS)
                flood = overload.Overload(
                    args.callers, args.overload_seconds, args.refusal_ms, args.deadline
                )
                text, found = overload.run(tamis, judge, calls, flood)
                print(f"\n### Overload from {args.callers:,} callers\n\n{text}")
                faults += found

    if rivals:
        lookups = [call.sql for call in scenarios.calls[Config.named("lookups").requests_file]]
        engines = [registry.engine(name, dataset, settings) for name in rivals]
        rates = [peer_rate(peer, lookups, args.seconds) for peer in engines]
        own = next(row for row in summaries if row.name == "lookups")
        ratio = figure(own.rate / max(row.rate for row in rates))
        print(f"\n### Peers\n\n{summary.render(rates)}\n\nTamis's rate / the best peer's: {ratio}")
    print_failures(faults)
    return not faults


if __name__ == "__main__":
    options.exit_with(main)
