"""What a user of the console sees."""

import re

from playwright.sync_api import Page, expect

from launch import MARKUP, run, submit

HEAVY = "SELECT SUM((a.n + b.n + c.n) % 7) FROM visits a, visits b, visits c"


def values(page: Page) -> list[str]:
    return page.locator(".grid td:not(.position)").all_text_contents()


def test_the_first_query_gives_a_table_and_a_chart(page: Page) -> None:
    page.keyboard.press("Control+Enter")
    expect(page.locator(".chart rect")).to_have_count(3)
    assert values(page)[:2] == ["Lyon", "10000"]
    expect(page.locator("#highlighted .sql-keyword").first).to_have_text("SELECT")
    expect(page.locator("#health")).to_have_text("2 of 2 servers healthy")


def test_every_example_runs(page: Page) -> None:
    page.locator("summary", has_text="wild").click()
    examples = page.locator(".example").all()
    assert len(examples) == 6
    for example in examples:
        example.click()
        expect(page.locator("#outcome")).to_have_attribute("aria-busy", "false")
        assert page.get_by_role("alert").all_text_contents() == []
        assert values(page)


def test_the_funnel_shows_what_each_pruner_left(page: Page) -> None:
    run(page, "SELECT city FROM visits WHERE n < 5000 AND scattered = 7919")
    held, after_min_max, after_bloom, scanned = page.locator(".funnel b").all_text_contents()
    assert (held, after_bloom, scanned) == ("200", "1", "1")
    assert 1 < int(after_min_max) <= 50
    expect(page.locator(".phases .keyed")).to_contain_text(["Plan", "Prune", "Scan", "Merge"])
    expect(page.locator(".by-server li", has_text="1 segment ")).to_have_count(1)


def test_a_time_series_has_a_line_for_each_label(page: Page) -> None:
    run(page, "SELECT date_trunc('day', seen), city, COUNT(*) FROM visits GROUP BY 1, 2")
    expect(page.locator(".chart .line")).to_have_count(3)
    page.locator(".chart svg").hover()
    expect(page.locator(".tip")).to_contain_text(re.compile(r"2025-03-\d\d.*Lyon720"))


def test_values_keep_their_digits_and_null_is_not_text(page: Page) -> None:
    run(page, "SELECT 9223372036854775807 AS a, CAST(NULL AS TEXT) AS b, 'NULL' AS c")
    assert values(page) == ["9223372036854775807", "NULL", "NULL"]
    expect(page.locator(".grid .null")).to_have_count(1)


def test_awkward_numbers_still_chart(page: Page) -> None:
    for value in ["0", "-n", "NULLIF(n, n)", "CAST('NaN' AS DOUBLE)", "n * 1e307 - 1e307"]:
        run(page, f"SELECT city, {value} AS y FROM visits WHERE n < 18")
        assert not re.search("NaN|Infinity", page.locator(".chart svg").inner_html()), value


def test_an_error_names_its_cause(page: Page) -> None:
    run(page, "SELECT town FROM visits")
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"INVALID_ARGUMENT.*town"))


def test_markup_stays_text(page: Page) -> None:
    page.locator("summary", has_text="wild").click()
    run(page, 'SELECT * FROM wild ORDER BY "<b>n</b>"')
    page.locator(".chart svg").hover(position={"x": 100, "y": 100})
    for place in ["#tables", ".grid thead", ".grid tbody", ".chart svg", ".tip"]:
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("[onerror], i, .grid b, aside b")).to_have_count(0)
    run(page, f'SELECT "{MARKUP}" FROM visits')
    for place in ["[role=alert]", "#highlighted", "#recent"]:
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("[onerror]")).to_have_count(0)
    expect(page).to_have_title("Tamis")


def test_a_long_result_is_cut_and_says_so(page: Page) -> None:
    run(page, "SELECT n FROM visits LIMIT 5000")
    expect(page.locator(".notice")).to_have_count(0)
    shown = len(values(page))
    page.locator(".grid tr").last.scroll_into_view_if_needed()
    expect(page.locator(".grid tbody tr")).to_have_count(2 * shown)
    run(page, "SELECT a.n FROM visits a, visits b")
    expect(page.locator(".notice")).to_contain_text("Only the first 5,000 rows")
    run(page, "SELECT repeat(city, 100000) FROM visits WHERE n < 30")
    expect(page.locator(".notice")).to_contain_text(re.compile(r"Only the first \d\d rows"))


def test_a_query_can_be_cancelled_from_either_view(page: Page) -> None:
    page.get_by_label("Timeout").select_option("1h")
    submit(page, HEAVY)
    page.get_by_role("link", name="Cluster").click()
    expect(page.locator(".server", has_text="Healthy")).to_have_count(2)
    page.locator(".running", has_text=HEAVY).get_by_role("button").click()
    expect(page.get_by_text("No query is running")).to_be_visible()
    page.get_by_role("link", name="Query").click()
    expect(page.get_by_role("alert")).to_contain_text("CANCELLED")

    submit(page, HEAVY)
    page.get_by_role("link", name="Cluster").click()
    expect(page.locator(".running")).to_have_count(1)
    page.get_by_role("link", name="Query").click()
    page.get_by_role("textbox", name="SQL").press("Escape")
    expect(page.get_by_role("status")).to_have_text("Cancelled")
    page.get_by_role("link", name="Cluster").click()
    expect(page.get_by_text("No query is running")).to_be_visible()


def test_a_phone_needs_no_sideways_scrolling(page: Page) -> None:
    page.set_viewport_size({"width": 360, "height": 700})
    run(page, "SELECT * FROM visits LIMIT 50")
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360
