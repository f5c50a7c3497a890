"""Finds engines by name, importing each only when it is asked for."""

import pkgutil

from bench.dataset import Dataset
from bench.engines.base import Engine, Settings

CLASSES = {
    "tamis": "bench.engines.tamis:Tamis",
    "duckdb": "bench.engines.duckdb:DuckDB",
    "clickhouse": "bench.engines.clickhouse:ClickHouse",
    "questdb": "bench.engines.questdb:QuestDB",
}


def engine(name: str, dataset: Dataset, settings: Settings) -> Engine:
    """Describe one engine's copy of a table."""
    kind: type[Engine] = pkgutil.resolve_name(CLASSES[name])
    return kind(dataset, settings)
