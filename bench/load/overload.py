"""Calls Tamis from far more callers than it admits, and checks how each call ends.

ghz cannot do this, since it does not look at replies.
"""

import asyncio
import random
import time
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

import grpc

from bench import memory
from bench.check.judge import Judge
from bench.check.values import rows_of
from bench.engines import tamis_api as api
from bench.engines.tamis import TamisSession
from bench.load import summary
from bench.load.calls import Call
from bench.load.summary import Summary
from bench.markdown import figure, table

# HTTP/2 servers often cap a connection at 100 or 200 calls, and would queue the rest unseen.
CALLERS_PER_CONNECTION = 100
# Refused callers together retry about this often. More, and this process would be timing its own
# backlog instead of Tamis's refusals.
RETRIES_PER_SECOND = 1000
MEMORY_PERIOD_SECONDS = 0.1
MEMORY_ROWS = 10


@dataclass(frozen=True)
class Overload:
    """How hard to push, and what to expect."""

    callers: int
    seconds: int
    # The p99 of refusals must not be above this.
    refusal_ms: int
    # An admitted call that misses this counts as an error.
    deadline_seconds: int


@dataclass
class _Endings:
    answered_ms: list[float] = field(default_factory=list)
    refused_ms: list[float] = field(default_factory=list)
    errors: Counter[str] = field(default_factory=Counter)
    # How often each query got each reply. They are checked afterwards, when the cores are free.
    replies: Counter[tuple[str, bytes]] = field(default_factory=Counter)


def run(
    tamis: TamisSession, judge: Judge, calls: list[Call], overload: Overload
) -> tuple[str, list[str]]:
    """Return the report, and whatever went wrong."""
    start = time.perf_counter()
    with memory.sampling(tamis.process_ids(), MEMORY_PERIOD_SECONDS) as samples:
        endings = asyncio.run(_flood(tamis.address, calls, overload))
    elapsed = time.perf_counter() - start

    for (sql, reply), count in endings.replies.items():
        if fault := judge.fault(sql, rows_of(api.decode([reply]))):
            endings.errors[f"{fault}, in: {sql}"] += count
    admitted = Summary("admitted", elapsed, endings.answered_ms, endings.errors)
    refused = Summary("refused", overload.seconds, endings.refused_ms)

    faults = [f"{count} calls: {error}" for error, count in endings.errors.items()]
    if not endings.replies:
        faults.append("no call was answered")
    if not endings.refused_ms:
        faults.append("no call was refused, so this was no overload: raise --callers")
    if refused.percentile(99) > overload.refusal_ms:
        faults.append(f"the p99 of refusals is above {overload.refusal_ms} ms")
    report = f"{summary.render([admitted, refused])}\n\n{_memory_over_time(samples, elapsed)}"
    return report, [f"overload: {fault}" for fault in faults]


async def _flood(address: str, calls: list[Call], overload: Overload) -> _Endings:
    callers, seconds, deadline = overload.callers, overload.seconds, overload.deadline_seconds
    endings = _Endings()
    pause = min(callers / RETRIES_PER_SECOND, seconds)
    choose = random.Random(0)  # noqa: S311 - repeatable on purpose

    async def caller(stub: api.Message, end: float) -> None:
        await asyncio.sleep(choose.uniform(0, pause))
        while (start := time.perf_counter()) < end:
            call = choose.choice(calls)
            try:
                reply = await stub.Query(call.request, timeout=deadline)
                endings.replies[call.sql, reply.arrow_ipc] += 1
            except grpc.aio.AioRpcError as error:
                if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
                    endings.refused_ms.append((time.perf_counter() - start) * 1000)
                    await asyncio.sleep(min(pause * choose.uniform(0.5, 1.5), end - start))
                    continue
                endings.errors[f"{error.code().name}: {error.details()}"] += 1
            endings.answered_ms.append((time.perf_counter() - start) * 1000)

    # Without a pool of its own, each channel would share one connection with the others.
    options = [*api.CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
    async with AsyncExitStack() as stack:
        stubs = []
        for _ in range(0, callers, CALLERS_PER_CONNECTION):
            channel = await stack.enter_async_context(grpc.aio.insecure_channel(address, options))
            await asyncio.wait_for(channel.channel_ready(), deadline)
            stubs.append(api.services.QueryServiceStub(channel))
        end = time.perf_counter() + seconds
        await asyncio.gather(*(caller(stubs[i % len(stubs)], end) for i in range(callers)))
    return endings


def _memory_over_time(samples: list[memory.Resident], seconds: float) -> str:
    count = min(MEMORY_ROWS, len(samples))
    rows = []
    for i in range(count):
        peak = memory.peak(samples[i * len(samples) // count : (i + 1) * len(samples) // count])
        figures = (peak.anonymous_bytes / memory.MIB, peak.total_bytes / memory.MIB)
        rows.append([figure(seconds * (i + 1) / count), *map(figure, figures)])
    return table(["Until second", "Peak anonymous MiB", "Peak total MiB"], rows)
