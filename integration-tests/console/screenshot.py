"""Takes the picture of the console that the README shows."""

import argparse
from pathlib import Path

from launch import chromium, run, tamis_local

SQL = """-- One tenant's week, out of ten million requests
SELECT date_bin(INTERVAL '3 hours', ts) AS period, COUNT(*) AS calls, MAX(latency_ms) AS slowest_ms
FROM events
WHERE tenant_id = 900 AND ts >= '2025-01-10' AND ts < '2025-01-17'
GROUP BY period ORDER BY period"""
# The first runs also open files and plan.
RUNS = 3


def main() -> None:
    """Run a query on `tamis local --demo`, and save the page."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the tamis program")
    parser.add_argument("picture", type=Path, help="the PNG file to write")
    arguments = parser.parse_args()
    with tamis_local(arguments.program, "--demo") as address, chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 860}, device_scale_factor=1.25)
        page.goto(address)
        page.locator("summary").wait_for()
        for _ in range(RUNS):
            run(page, SQL)
        page.screenshot(path=arguments.picture, animations="disabled")


if __name__ == "__main__":
    main()
