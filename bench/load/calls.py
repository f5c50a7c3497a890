"""Turns a file of queries into requests with parameters."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bench import workload
from bench.engines import tamis_api as api
from bench.workload import Template, Value, Values


@dataclass(frozen=True)
class Call:
    """One query with one draw of values."""

    # With literals, for DuckDB and the peers.
    sql: str
    # With parameters, for Tamis.
    request: api.Message


class Drawer:
    """Makes calls with fresh values."""

    def __init__(self, values: Values, diagnostics: tuple[str, ...]) -> None:
        """Set the given diagnostics in every request."""
        self._values = values
        self._diagnostics = api.diagnostics(diagnostics)

    def calls(self, queries: Path, draws: int) -> list[Call]:
        """Take the file's queries in turn, each `draws` times."""
        return [self._call(template) for template in workload.read(queries) * draws]

    def _call(self, template: Template) -> Call:
        values = self._values.draw(template)
        request = api.request(self._diagnostics)

        def bind(value: Value) -> str:
            request.params.add(**{"int": value} if isinstance(value, int) else {"text": str(value)})
            slot = f"${len(request.params)}"
            return f"CAST({slot} AS TIMESTAMP)" if isinstance(value, datetime) else slot

        request.sql = template.fill(values, bind)
        return Call(template.inline(values), request)
