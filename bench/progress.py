"""Progress goes to standard error, leaving standard output to the report."""

import logging


def show_progress() -> None:
    """Print this package's log, and only the warnings of others."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("bench").setLevel(logging.INFO)
