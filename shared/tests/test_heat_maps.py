from dataclasses import asdict

from accel_testkit import heat_map

FIGURES = {(0, 1): 40.0, (1, 0): 41.0, (0, 2): 40.5, (2, 0): 10.0, (1, 2): None}


def test_only_pairs_worse_than_the_median_are_shaded():
    table = heat_map("GB/s", "abc", FIGURES, higher_is_better=True)
    assert table.rows == [["a", "", "40", "40.5"], ["b", "41", "", "failed"], ["c", "10", "", ""]]
    assert table.shades == [[0, 0, 0, 0], [0, 0, 0, 5], [0, 4, 0, 0]]
    assert heat_map("µs", "abc", FIGURES).shades[2] == [0, 0, 0, 0]


def test_shades_reach_the_merged_page(save_results, testkit, tmp_path):
    table = heat_map("GB/s", "abc", FIGURES, higher_is_better=True)
    path = save_results("run", {"a": "pass"}, tables=[asdict(table)])
    testkit("merge", path.parent, "--out", tmp_path / "merged")
    page = (tmp_path / "merged/report.html").read_text()
    assert '<td class="shade-4">10</td>' in page
    assert '<td class="shade-5">failed</td>' in page
