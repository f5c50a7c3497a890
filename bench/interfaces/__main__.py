"""Times a lookup, and the streaming of the whole events table, through each interface."""

import argparse
import logging
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

import pyarrow.compute as pc

from bench import markdown, memory, options, tables
from bench.check.judge import Judge
from bench.engines.duckdb import DuckDB
from bench.engines.tamis import Tamis
from bench.interfaces.clients import (
    Adbc,
    Client,
    CommandLine,
    Grpc,
    Http,
    PlainFlight,
    PreparedAdbc,
)
from bench.load.calls import Call, Drawer
from bench.markdown import figure, print_failures, print_heading
from bench.measure import in_fresh_process
from bench.options import positive
from bench.workload import Values

LOOKUPS = Path(__file__).parents[1] / "ghz" / "lookups.sql"
STREAMED = "SELECT ts, trace_id, user_id, service, latency_ms FROM events"
TOTALS = "SELECT COUNT(*), SUM(latency_ms) FROM events"
LOOKING_UP: list[type[Client]] = [Grpc, PlainFlight, Adbc, PreparedAdbc, Http, CommandLine]
STREAMING: list[type[Client]] = [Grpc, PlainFlight, Adbc, Http, CommandLine]
SAMPLE_SECONDS = 0.02

log = logging.getLogger("bench")


def arguments() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(prog="python -m bench.interfaces", description=__doc__)
    add = parser.add_argument
    add("--rows", type=positive, default=10_000_000, help="to generate (%(default)s)")
    add("--seed", type=int, default=1, help="of the table (%(default)s)")
    add("--draws", type=positive, default=250, help="of each lookup's values (%(default)s)")
    add("--runs", type=positive, default=3, help="of each stream (%(default)s)")
    options.add_shared(parser, [])
    return parser.parse_args()


def time_lookups(tamis: Tamis, calls: list[Call], judge: Judge, faults: list[str]) -> str:
    """Give every interface the same calls, after one untimed pass that warms the servers."""
    medians = {}
    with tamis.connect() as session:
        for call in calls:
            session.call(call.request, stream=False)
        for kind in LOOKING_UP:
            log.info("looking up through %s", kind.name)
            seconds, answers = [], []
            with ExitStack() as stack:
                client = kind(session.address, tamis.settings.tamis, stack)
                for call in calls:
                    start = time.perf_counter()
                    answers.append(client.lookup(call))
                    seconds.append(time.perf_counter() - start)
            medians[kind.name] = statistics.median(seconds)
            verdicts = map(judge.fault, (call.sql for call in calls), answers)
            faults.extend(f"{kind.name}: {fault}" for fault in verdicts if fault)
    rows = [
        [name, figure(1000 * median), figure(median / medians[Grpc.name])]
        for name, median in medians.items()
    ]
    return markdown.table(["Interface", "Median ms", "Times gRPC"], rows)


def scan_seconds(tamis: Tamis, runs: int) -> float:
    """Time the rows' way to the broker, which counts them and sends none."""
    with tamis.connect() as session:
        seconds = [session.run(f"EXPLAIN ANALYZE {STREAMED}").seconds for _ in range(runs + 1)]
    return statistics.median(seconds[1:])


def time_stream(client: Client) -> tuple[float, tuple[int, int]]:
    """Return the time, and what `TOTALS` gives for the rows that came."""
    start, rows, total = time.perf_counter(), 0, 0
    for batch in client.stream(STREAMED):
        rows += batch.num_rows
        total += pc.sum(batch["latency_ms"], min_count=0).as_py()
    return time.perf_counter() - start, (rows, total)


def time_streams(tamis: Tamis, args: argparse.Namespace, judge: Judge, faults: list[str]) -> str:
    """Start a cluster for each interface, so that none inherits another's memory."""
    scan = scan_seconds(tamis, args.runs)
    rows = [["Scan alone", figure(args.rows / scan / 1e6), figure(1), "", ""]]
    for kind in STREAMING:
        log.info("streaming through %s", kind.name)
        with tamis.connect() as session, ExitStack() as stack:
            client = kind(session.address, tamis.settings.tamis, stack)
            # `tamis local` is itself the broker.
            with memory.sampling(session.process_ids()[:1], SAMPLE_SECONDS) as samples:
                runs = [time_stream(client) for _ in range(args.runs + 1)]
        verdicts = (judge.fault(TOTALS, [totals]) for _, totals in runs)
        faults.extend(f"{kind.name}: {fault}" for fault in verdicts if fault)
        seconds = statistics.median(seconds for seconds, _ in runs[1:])
        held = (it.anonymous_bytes / memory.MIB for it in (samples[0], memory.peak(samples)))
        rows.append([kind.name, *map(figure, (args.rows / seconds / 1e6, scan / seconds, *held))])
    header = ["Interface", "M rows/s", "Of the scan's", "Broker MiB before", "Broker MiB at peak"]
    return markdown.table(header, rows)


def main() -> bool:
    """Print the report, and say whether every answer was right."""
    args = arguments()
    settings = options.settings(args)
    dataset = tables.events(settings.work, args.rows, args.seed)
    tamis, duckdb = Tamis(dataset, settings), DuckDB(dataset, settings)
    in_fresh_process(duckdb.ensure_loaded)
    in_fresh_process(tamis.ensure_loaded, again="tamis" in args.reload)

    print_heading(dataset.home.name, "bench.interfaces")
    faults: list[str] = []
    with duckdb.open() as db:
        judge = Judge(db, dataset.home)
        calls = Drawer(Values(db, args.values_seed), ()).calls(LOOKUPS, args.draws)
        print(f"\n### A lookup\n\n{time_lookups(tamis, calls, judge, faults)}")
        print(f"\n### Every row\n\n{time_streams(tamis, args, judge, faults)}")
    print_failures(faults)
    return not faults


if __name__ == "__main__":
    options.exit_with(main)
