"""Runs queries on one engine, in a fresh process that holds no other engine."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from bench import memory
from bench.engines.base import Answer, Engine
from bench.errors import EngineError
from bench.progress import show_progress

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Short against the tens of milliseconds that it takes to fill a large hash table.
MEMORY_PERIOD_SECONDS = 0.002


@dataclass(frozen=True)
class Plan:
    """The statements that one query of the file stands for, the same for every engine."""

    number: int
    warm_up: list[str]
    timed: list[str]
    # The statements have different values, so their median counts, not their best.
    varies: bool


@dataclass(frozen=True)
class Footprint:
    """An engine's memory over one pass through the queries."""

    idle: memory.Resident
    peak: memory.Resident
    failed: list[int]


def in_fresh_process(
    function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Call a function in a new interpreter, which ends with it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare) as pool:
        try:
            return pool.submit(function, *args, **kwargs).result()
        except BrokenProcessPool as error:
            message = "the engine's process died"
            raise EngineError(message) from error


def _prepare() -> None:
    os.environ["TZ"] = "UTC"
    show_progress()


def time_queries(engine: Engine, plans: list[Plan]) -> list[list[Answer] | EngineError]:
    """Return each plan's timed answers, or why it has none."""
    outcomes: list[list[Answer] | EngineError] = []
    with engine.connect() as session:
        for plan in plans:
            try:
                for sql in plan.warm_up:
                    session.run(sql)
                outcomes.append([session.run(sql) for sql in plan.timed])
            except EngineError as error:
                outcomes.append(error)
    return outcomes


def footprint(engine: Engine, plans: list[Plan]) -> Footprint:
    """Run each query once while sampling, which is kept out of timed runs as it costs CPU."""
    failed = []
    with (
        engine.connect() as session,
        memory.sampling(session.process_ids(), MEMORY_PERIOD_SECONDS) as samples,
    ):
        for plan in plans:
            try:
                session.run(plan.timed[0])
            except EngineError:
                failed.append(plan.number)
    return Footprint(samples[0], memory.peak(samples), failed)
