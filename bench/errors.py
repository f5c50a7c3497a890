"""The failures that the harness reports without a traceback."""


class BenchError(Exception):
    """The run cannot go on, for a reason that the user can mend."""


class EngineError(BenchError):
    """An engine could not start, load a table or answer a query."""
