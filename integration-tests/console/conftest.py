"""One cluster and one browser for all tests, and a fresh page for each."""

import os
import subprocess
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Browser, Page, expect

from launch import MARKUP, PATIENCE_MILLIS, chromium, tamis_local

ROWS = 20_000


@pytest.fixture(scope="session")
def program() -> Path:
    """Find the build under test."""
    if "TAMIS_TEST_BINARY" not in os.environ:
        pytest.fail("set TAMIS_TEST_BINARY to the tamis program to test")
    return Path(os.environ["TAMIS_TEST_BINARY"])


@pytest.fixture(scope="session")
def console(program: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """Serve `visits`, with a row a minute, and a table whose names are markup."""
    folder = tmp_path_factory.mktemp("tables")
    start, cities = datetime(2025, 3, 1, tzinfo=UTC), ["Lyon", "Lyon", "Oslo", "Pune"]
    rows = (
        f"{start + timedelta(minutes=n):%Y-%m-%dT%H:%M:%S},{n},{n * 7919 % ROWS},{cities[n % 4]}\n"
        for n in range(ROWS)
    )
    (folder / "visits.csv").write_text("seen,n,scattered,city\n" + "".join(rows))
    (folder / "wild.csv").write_text(f"{MARKUP},<b>n</b>\n{MARKUP},1\n</td></svg><i>,2\n")
    with tamis_local(program, folder / "wild.csv") as address:
        flags = ["--broker", urlsplit(address).netloc, "--segment-rows", "100"]
        subprocess.run([program, "load", "visits", folder / "visits.csv", *flags], check=True)
        yield address


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    """Start Chromium."""
    with chromium() as started:
        yield started


@pytest.fixture
def blank(browser: Browser) -> Iterator[Page]:
    """Open an empty tab. An uncaught exception in it fails the test."""
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MILLIS)
        tab, errors = context.new_page(), list[str]()
        tab.on("pageerror", lambda error: errors.append(error.message))
        yield tab
        if errors:
            pytest.fail(f"the page threw: {errors}")


@pytest.fixture
def page(blank: Page, console: str) -> Iterator[Page]:
    """Open the console. Breaking its policy, or asking another address, fails the test."""
    seen: list[str] = []
    blank.on("console", lambda line: seen.append(line.text) if "Policy" in line.text else None)
    blank.on(
        "request", lambda sent: None if sent.url.startswith(console) else seen.append(sent.url)
    )
    blank.goto(console)
    expect(blank.locator("summary")).to_have_count(2)
    yield blank
    if seen:
        pytest.fail(f"the page went past its bounds: {seen}")
