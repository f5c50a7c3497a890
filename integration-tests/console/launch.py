"""Starts Tamis and a headless Chromium, and runs a statement as a user would."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

# It catches a hang, and says nothing about speed.
PATIENCE_MILLIS = 120_000
# A name that the browser resolves to loopback, as a site's own would be after DNS rebinding.
REBOUND_NAME = "rebound.test"
MARKUP = "<img src=x onerror=document.title=1>"
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {REBOUND_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def tamis_local(program: Path, *arguments: str | Path) -> Iterator[str]:
    """Run `tamis local` on a new store, and give the console's address once its tables are in."""
    environment = {name: value for name, value in os.environ.items() if "TAMIS_" not in name}
    with tempfile.TemporaryDirectory() as store:
        flags = ["--store", store, "--listen", "127.0.0.1:0", "--servers", "2"]
        command: list[str | Path] = [program, "local", *flags, *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as local:
            try:
                yield _address_when_ready(iter(local.stdout or ()))
            finally:
                local.terminate()


def _address_when_ready(lines: Iterator[str]) -> str:
    address = next(lines, "").removeprefix("listening on ").strip()
    if not any("Serving until" in line for line in lines):
        message = "tamis local ended before it was ready"
        raise RuntimeError(message)
    return f"http://{address}/"


@contextmanager
def chromium() -> Iterator[Browser]:
    """Start the Chromium on PATH, able to reach only loopback."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        message = "the console's tests need chromium on PATH"
        raise RuntimeError(message)
    expect.set_options(timeout=PATIENCE_MILLIS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS) as browser,
    ):
        yield browser


def submit(page: Page, sql: str) -> None:
    """Type a statement and press Ctrl-Enter."""
    editor = page.get_by_role("textbox", name="SQL")
    editor.fill(sql)
    editor.press("Control+Enter")


def run(page: Page, sql: str) -> None:
    """Submit a statement and wait for its outcome."""
    submit(page, sql)
    expect(page.locator("#outcome")).to_have_attribute("aria-busy", "false")
