"""Takes each engine in turn through loading, timing and checking."""

import logging
from dataclasses import dataclass, field, replace

from bench import measure
from bench.check.judge import Judge
from bench.engines.base import Answer, Engine, Loaded
from bench.errors import EngineError
from bench.measure import Footprint, Plan, in_fresh_process
from bench.workload import Template, Values

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timing:
    """The run that stands for a query whose answers were all right."""

    seconds: float
    stats: dict[str, int]


@dataclass(frozen=True)
class Failure:
    """Why a query has no time."""

    # "error" or "wrong".
    kind: str
    detail: str


@dataclass
class Results:
    """All that was measured of one engine."""

    name: str
    outcomes: dict[int, Timing | Failure] = field(default_factory=dict)
    loaded: Loaded | None = None
    footprint: Footprint | None = None


def plan(template: Template, values: Values, runs: int, draws: int) -> Plan:
    """Repeat a fixed query, or draw values for one with placeholders."""
    if not template.slots:
        return Plan(template.number, [template.sql], [template.sql] * runs, varies=False)
    statements = [template.inline(values.draw(template)) for _ in range(2 * draws)]
    return Plan(template.number, statements[:draws], statements[draws:], varies=True)


def run(engine: Engine, plans: list[Plan], judge: Judge, *, reload: bool, memory: bool) -> Results:
    """Measure one engine. Its answers are checked only once it has stopped."""
    results = Results(engine.name)
    outcomes: list[list[Answer] | EngineError]
    try:
        results.loaded = in_fresh_process(engine.ensure_loaded, again=reload)
        log.info("timing %s", engine.name)
        batches = [plans]
        if engine.settings.restarted:
            batches = [[replace(plan, warm_up=[], timed=plan.timed[:1])] for plan in plans]
        timed = [in_fresh_process(measure.time_queries, engine, batch) for batch in batches]
        outcomes = [outcome for batch in timed for outcome in batch]
        if memory:
            log.info("sampling the memory of %s", engine.name)
            results.footprint = in_fresh_process(measure.footprint, engine, plans)
    except EngineError as error:
        log.warning("%s failed: %s", engine.name, error)
        outcomes = [error] * len(plans)
    for query, answers in zip(plans, outcomes, strict=True):
        results.outcomes[query.number] = _outcome(query, answers, judge)
    return results


def _outcome(query: Plan, answers: list[Answer] | EngineError, judge: Judge) -> Timing | Failure:
    if isinstance(answers, EngineError):
        return Failure("error", str(answers))
    for sql, answer in zip(query.timed[: len(answers)], answers, strict=True):
        if fault := judge.fault(sql, answer.rows):
            return Failure("wrong", f"{fault}, in: {sql}")
    by_time = sorted(answers, key=lambda answer: answer.seconds)
    chosen = by_time[len(by_time) // 2 if query.varies else 0]
    return Timing(chosen.seconds, chosen.stats)
