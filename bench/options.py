"""The flags and the exit codes that both commands share."""

import argparse
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NoReturn

import platformdirs

from bench.engines.base import Settings
from bench.errors import BenchError
from bench.progress import show_progress

RELEASE_BINARY = Path(__file__).resolve().parents[1] / "target" / "release" / "tamis"


def positive(text: str) -> int:
    """Parse a count."""
    if int(text) < 1:
        message = f"must be at least 1, not {text}"
        raise argparse.ArgumentTypeError(message)
    return int(text)


def names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    """Make a parser of a comma-separated list, or of `none`."""

    def names(text: str) -> list[str]:
        chosen = [] if text == "none" else list(dict.fromkeys(text.split(",")))
        if unknown := set(chosen) - set(known):
            message = f"unknown {', '.join(sorted(unknown))}; choose from {', '.join(known)}, none"
            raise argparse.ArgumentTypeError(message)
        return chosen

    return names


def add_shared(parser: argparse.ArgumentParser, peers: list[str]) -> None:
    """Add the flags that say where things are kept and how Tamis runs."""
    add = parser.add_argument
    work = platformdirs.user_cache_path("tamis-bench")
    add("--work", type=Path, default=work, help="keeps tables and databases (%(default)s)")
    add("--tamis", type=Path, default=RELEASE_BINARY, help="the binary (%(default)s)")
    add("--peers", type=names_from(peers), default=peers, help=f"of {','.join(peers)}; or none")
    add(
        "--reload",
        type=names_from(["tamis", *peers]),
        default=[],
        metavar="ENGINES",
        help="load these again, such as tamis after a change of format",
    )
    add("--servers", type=positive, default=1, help="Tamis's server processes (%(default)s)")
    add("--threads", type=positive, help="per Tamis server (its share of the cores)")
    add("--memory-limit", metavar="SIZE", help="per Tamis server, such as 256MiB")
    add("--segment-rows", type=positive, help="of Tamis (1024 for events, else its default)")
    add("--values-seed", type=int, default=1, help="picks the values of placeholders")
    add(
        "--diagnostics",
        type=lambda text: tuple(text.split(",")),
        default=(),
        metavar="SWITCHES",
        help="fields of Tamis's Diagnostics message, such as no_bounds,hash_bits=8",
    )


def settings(args: argparse.Namespace, *, stream: bool = False) -> Settings:
    """Gather the shared flags."""
    if not args.tamis.is_file():
        message = f"no binary at {args.tamis}: run `cargo build --release`, or pass --tamis"
        raise BenchError(message)
    return Settings(
        work=args.work.resolve(),
        tamis=args.tamis.resolve(),
        servers=args.servers,
        threads=args.threads,
        memory_limit=args.memory_limit,
        segment_rows=args.segment_rows,
        diagnostics=args.diagnostics,
        stream=stream,
    )


def exit_with(command: Callable[[], bool]) -> NoReturn:
    """Exit with 0 if Tamis passed, 1 if it did not, and 2 if the command could not run."""
    show_progress()
    try:
        sys.exit(0 if command() else 1)
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
