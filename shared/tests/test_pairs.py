from itertools import combinations

import pytest

from accel_testkit.node.names import expand_names
from accel_testkit.verdict.pairs import is_traced, rounds_of_pairs, trace


def search(count, fails):
    passed = {}
    for round_ in rounds_of_pairs(range(count)):
        assert len({node for pair in round_ for node in pair}) == 2 * len(round_) == count // 2 * 2
        passed |= {pair: not fails(pair) for pair in round_}
        if is_traced(passed):
            break
    return trace(passed)


@pytest.mark.parametrize("count", [3, 4, 5, 8, 17])
def test_a_bad_node_is_found_wherever_it_stands(count):
    for bad in range(count):
        assert search(count, lambda pair, bad=bad: bad in pair) == ([bad], [])


@pytest.mark.parametrize("count", [3, 4, 6])
def test_a_bad_path_blames_neither_of_its_nodes(count):
    for path in combinations(range(count), 2):
        assert search(count, lambda pair, path=path: pair == path) == ([], [path])


def test_what_fails_everywhere_blames_no_node():
    assert search(6, lambda pair: True) == ([], [])


def test_slurms_lists_of_nodes_are_expanded():
    assert expand_names("n[08-10,3],login,r[1-2]c[1]") == [
        "n08",
        "n09",
        "n10",
        "n3",
        "login",
        "r1c1",
        "r2c1",
    ]


@pytest.mark.parametrize("text", ["n[1-", "n[3-1]", "n[1-999999999999]", "a b"])
def test_a_bad_list_of_nodes_is_refused(text):
    with pytest.raises(ValueError, match="nodes"):
        expand_names(text)
