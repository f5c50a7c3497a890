"""Tokens, and what the pages of other sites can do."""

import threading
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import Page, expect

from launch import REBOUND_NAME, run, tamis_local

POST = """([url, mode]) => fetch(url, {method: "POST", body: "SELECT 1", mode})
    .then((response) => response.text(), () => "refused")"""


@pytest.fixture
def other_site(tmp_path: Path, console: str) -> Iterator[str]:
    (tmp_path / "index.html").write_text(
        f'<iframe src="{console}"></iframe>'
        f'<form method="post" enctype="text/plain" action="{console}v1/query">'
        '<input name="SELECT 1 --"><button>Send</button></form>'
    )
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_page_on_another_origin_cannot_query(blank: Page, console: str, other_site: str) -> None:
    blank.goto(other_site)
    assert blank.frames[1].locator("#sql").count() == 0
    for path in ["v1/query", "console/query", "console/tables"]:
        assert blank.evaluate(POST, [console + path, "cors"]) == "refused"
    # A page can send a form even where it cannot read the answer, so the broker has to refuse.
    with blank.expect_response(f"{console}v1/query") as sent:
        blank.get_by_role("button").click()
    assert sent.value.status == 403


def test_a_rebound_name_cannot_query(blank: Page, console: str) -> None:
    blank.goto(console.replace("127.0.0.1", REBOUND_NAME))
    expect(blank.locator("#tables")).to_contain_text(f"by the name `{REBOUND_NAME}`")
    for mode in ["cors", "same-origin", "no-cors"]:
        assert "PERMISSION_DENIED" in blank.evaluate(POST, ["/v1/query", mode])
    assert "NOT_FOUND" in blank.evaluate(POST, ["/tamis.v1.TableService/Drop", "cors"])


def test_the_console_asks_for_a_token(blank: Page, program: Path, tmp_path: Path) -> None:
    secret = "0123456789abcdef"  # noqa: S105
    (tmp_path / "tokens").write_text(f"reader {secret} read")
    with tamis_local(program, "--tokens", tmp_path / "tokens") as address:
        blank.goto(address)
        for token, note in [("wrong", "until this tab closes"), (secret, "does not know")]:
            expect(blank.get_by_role("dialog")).to_contain_text(note)
            blank.locator("#token").fill(token)
            blank.keyboard.press("Enter")
        expect(blank.locator("#tables")).to_contain_text("No tables yet")
        blank.reload()
        run(blank, "SELECT 6 * 7")
        expect(blank.locator(".grid td").last).to_have_text("42")
