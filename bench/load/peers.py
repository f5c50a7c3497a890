"""Measures the rate that an embedded peer reaches with every core busy."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle

from bench.engines.base import CORES, Engine, Session
from bench.load.summary import Summary

# Which keeps the cores busiest depends on the engine, so each is tried and the best counts.
CALLERS = (CORES, 4 * CORES)


def best_rate(engine: Engine, statements: list[str], seconds: int) -> Summary:
    """Warm the engine up, then share `seconds` between the trials."""
    with ExitStack() as stack:
        sessions = [stack.enter_context(engine.connect()) for _ in range(max(CALLERS))]
        # Shared by all trials, so that none meets the values that an earlier one left in a cache.
        endless = cycle(statements)

        def trial(callers: int) -> Summary:
            start = time.perf_counter()

            def call_until_done(session: Session) -> list[float]:
                latencies = []
                while time.perf_counter() < start + seconds / len(CALLERS):
                    latencies.append(session.run(next(endless)).seconds * 1000)
                return latencies

            with ThreadPoolExecutor(callers) as pool:
                latencies = [
                    ms for own in pool.map(call_until_done, sessions[:callers]) for ms in own
                ]
            name = f"lookups, {engine.name}, {callers} callers"
            return Summary(name, time.perf_counter() - start, latencies)

        trial(CORES)
        return max(map(trial, CALLERS), key=lambda summary: summary.rate)
