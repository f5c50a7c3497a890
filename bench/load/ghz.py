"""Runs ghz with the configurations in bench/ghz."""

import io
import json
import tomllib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from google.protobuf import proto

from bench.engines.process import run_to_end
from bench.load.calls import Call
from bench.load.summary import Summary

CONFIGS = Path(__file__).resolve().parents[1] / "ghz"


@dataclass(frozen=True)
class Config:
    """One .toml file. The requests in its NAME.bin are made from NAME.sql beside it."""

    path: Path
    requests_file: str
    streams: bool

    @classmethod
    def named(cls, name: str) -> "Config":
        """Read bench/ghz/NAME.toml."""
        path = CONFIGS / f"{name}.toml"
        fields = tomllib.loads(path.read_text())
        return cls(path, fields["binary-file"], fields["call"].endswith("StreamQuery"))

    @property
    def queries(self) -> Path:
        """The file that the requests are made from."""
        return (CONFIGS / self.requests_file).with_suffix(".sql")


@dataclass(frozen=True)
class Ghz:
    """The program, the broker to call, and a directory for requests and reports."""

    program: Path
    address: str
    directory: Path

    def write_requests(self, config: Config, calls: list[Call]) -> None:
        """Write binary requests: ghz parses them once, and 64-bit ids keep every digit."""
        requests = io.BytesIO()
        for call in calls:
            proto.serialize_length_prefixed(call.request, requests)
        self.directory.mkdir(exist_ok=True)
        (self.directory / config.requests_file).write_bytes(requests.getvalue())

    def run(self, config: Config, seconds: int, name: str) -> Summary:
        """Run ghz to its end."""
        output = self.directory / f"{config.path.stem}.json"
        flags = [f"--config={config.path}", f"--duration={seconds}s", f"--output={output}"]
        run_to_end([self.program, *flags, "--format=json", self.address], cwd=self.directory)
        report = json.loads(output.read_text())
        latencies = [call["latency"] / 1e6 for call in report["details"]]
        # ghz keeps the details of its first million calls only, so count time in proportion.
        elapsed = report["total"] / 1e9 * len(latencies) / max(report["count"], 1)
        return Summary(name, elapsed or seconds, latencies, Counter(report["errorDistribution"]))
