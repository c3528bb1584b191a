from html.parser import HTMLParser
from xml.etree import ElementTree

from accel_testkit.reports import page


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]


def test_text_stays_text_in_html_and_xml(marked_up_report, markup):
    parsed = Page(marked_up_report)
    assert not {"script", "blink"} & {tag for tag, _ in parsed.tags}
    assert markup in parsed.texts
    failure = ElementTree.parse(marked_up_report / "junit.xml").find(".//failure")
    assert failure.get("message") == f"fail: {markup}"


def test_the_page_holds_its_images_and_every_link_has_a_target(marked_up_report):
    parsed = Page(marked_up_report)
    kinds = [source.partition(";")[0] for source in parsed.values("src")]
    assert kinds == ["data:image/svg+xml", "data:image/png"]
    assert set(parsed.values("href")) <= {"data:,", *(f"#{name}" for name in parsed.values("id"))}


def test_an_image_that_is_too_large_is_only_named(marked_up_report, testkit, monkeypatch):
    monkeypatch.setattr(page, "MAX_IMAGE_BYTES", 10)
    out = marked_up_report.with_name("again")
    testkit("merge", marked_up_report, "--out", out)
    assert Page(out).values("src") == []
    assert any(text.endswith("plot.png") for text in Page(out).texts)


def test_every_failure_keeps_its_command_however_many_there_are(save_results, testkit, tmp_path):
    commands = {f"run {number}" for number in range(page.FAILURES_IN_FULL + 5)}
    path = save_results("run", {each: {"verdict": "fail", "repro": each} for each in commands})
    testkit("merge", path, "--out", tmp_path / "out")
    assert commands <= set(Page(tmp_path / "out").texts)


def test_a_large_run_lists_only_what_did_not_pass(save_results, testkit, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_CASES_LISTED", 1)
    testkit("merge", save_results("run", {"a": "pass", "b": "fallback"}), "--out", tmp_path / "out")
    assert [text for text in Page(tmp_path / "out").texts if "::" in text] == ["test_area.py::b"]
