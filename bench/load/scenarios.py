"""The scenarios that ghz drives."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from bench.check.judge import Judge
from bench.engines.tamis import TamisSession
from bench.load.calls import Call, Drawer
from bench.load.ghz import Config, Ghz
from bench.load.summary import Summary

# Draws per query: enough that the lookups reach most segments of the full table.
DRAWS = 10_000
# ghz does not look at replies, so this many draws of each query are checked before it starts.
CHECKED_DRAWS = 2
# The heavy queries start this long before the lookups, and end this long after.
OVERLAP_SECONDS = 1

log = logging.getLogger(__name__)


@dataclass
class Scenarios:
    """Runs scenarios against one cluster, and gathers what went wrong."""

    tamis: TamisSession
    ghz: Ghz
    judge: Judge
    drawer: Drawer
    faults: list[str] = field(default_factory=list)
    # By the name of the requests file.
    calls: dict[str, list[Call]] = field(default_factory=dict)

    def run(self, name: str, seconds: int) -> list[Summary]:
        """Run `contended`, or the configuration of that name."""
        log.info("running %s", name)
        if name == "contended":
            summaries = self._contended(seconds)
        else:
            summaries = [self.ghz.run(self._prepared(name), seconds, name)]
        for summary in summaries:
            if not summary.latencies_ms:
                self.faults.append(f"{summary.name}: no call ended")
            self.faults += [f"{summary.name}: {n} calls: {e}" for e, n in summary.errors.items()]
        return summaries

    def _contended(self, seconds: int) -> list[Summary]:
        paced, heavy = self._prepared("paced-lookups"), self._prepared("top-k")
        alone = self.ghz.run(paced, seconds, "paced lookups, alone")
        with ThreadPoolExecutor(1) as pool:
            longer = seconds + 2 * OVERLAP_SECONDS
            background = pool.submit(self.ghz.run, heavy, longer, "top-k, beside paced lookups")
            time.sleep(OVERLAP_SECONDS)
            beside = self.ghz.run(paced, seconds, "paced lookups, beside top-k")
            return [alone, beside, background.result()]

    def _prepared(self, name: str) -> Config:
        """Write a configuration's requests, and check the answers to the first of them."""
        config = Config.named(name)
        if config.requests_file not in self.calls:
            calls = self.calls[config.requests_file] = self.drawer.calls(config.queries, DRAWS)
            self.ghz.write_requests(config, calls)
            for call in calls[: len(calls) // DRAWS * CHECKED_DRAWS]:
                answer = self.tamis.call(call.request, stream=config.streams)
                if fault := self.judge.fault(call.sql, answer.rows):
                    self.faults.append(f"{name}: {fault}, in: {call.sql}")
        return config
