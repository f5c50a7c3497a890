"""The figures that every load test reports."""

import math
from collections import Counter
from dataclasses import dataclass, field

from bench.markdown import figure, table


@dataclass
class Summary:
    """The calls of one scenario, failed ones included."""

    name: str
    seconds: float
    latencies_ms: list[float]
    errors: Counter[str] = field(default_factory=Counter)

    @property
    def rate(self) -> float:
        """Calls that succeeded, per second."""
        return (len(self.latencies_ms) - self.errors.total()) / self.seconds

    def percentile(self, percent: float) -> float:
        """Return a latency by nearest rank, or NaN if there was no call."""
        ranked = sorted(self.latencies_ms)
        return ranked[math.ceil(len(ranked) * percent / 100) - 1] if ranked else math.nan


def render(summaries: list[Summary]) -> str:
    """Lay summaries out as one table."""
    rows = [
        [
            summary.name,
            f"{len(summary.latencies_ms):,}",
            figure(summary.rate),
            *(figure(summary.percentile(percent)) for percent in (50, 99, 100)),
            f"{summary.errors.total():,}",
        ]
        for summary in summaries
    ]
    return table(["Scenario", "Calls", "Per second", "p50 ms", "p99 ms", "Max ms", "Errors"], rows)
