"""report.html in Chromium. Run by `nox -s browser`, since few machines have one."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        pytest.fail("no Chromium is on PATH: install it, or name it in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def page(browser, marked_up_report, tmp_path):
    """The page alone, as it is when it is mailed. It must load nothing, and log nothing."""
    url = (marked_up_report / "report.html").rename(tmp_path / "alone.html").as_uri()
    shutil.rmtree(marked_up_report)
    events = []
    with browser.new_page(viewport={"width": 1200, "height": 700}) as page:
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(url)
        yield page
    assert [event for event in events if not event.startswith("data:")] == [url]


def test_the_first_screen_gives_the_verdict_and_the_suspect(page):
    for selector, text in [
        ("#verdict", "NOT QUALIFIED"),
        ("#simulated", "SIMULATED"),
        (".objection", "card 1"),
    ]:
        expect(page.locator(selector)).to_contain_text(text)
        expect(page.locator(selector)).to_be_in_viewport()


def test_text_from_cases_is_shown_and_not_run(page, markup):
    assert page.title() == f"{markup}: not qualified"
    assert page.locator("script, blink").count() == 0
    assert page.locator(".reason").text_content() == markup


def test_a_red_cell_leads_to_the_failure_and_one_click_selects_its_command(page, markup):
    page.locator(".matrix td.bad a").first.click()
    command = page.locator(".failure:target .command")
    expect(command).to_be_in_viewport()
    command.click()
    assert page.evaluate("getSelection().toString()").strip() == markup


def test_artefacts_and_plots_are_drawn(page):
    widths = page.locator("img").evaluate_all("images => images.map(each => each.naturalWidth)")
    assert widths == [40, 1]
    histogram = page.locator(".plots > div", has_text="Cases by duration")
    assert histogram.locator("rect").bounding_box()["width"] > 100


def test_a_narrow_screen_does_not_scroll_sideways(page):
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
