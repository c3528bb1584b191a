import pytest

from card_health_tests.sweep import Sweep


@pytest.fixture
def sweep(card, plan):
    sweep = Sweep(card, plan.chunk_bytes, plan.sweep_limit)
    yield sweep
    sweep.release()


@pytest.mark.parametrize(
    "values", ["addresses", pytest.param("seeded", marks=pytest.mark.level("standard"))]
)
def test_sweep(sweep, values, record):
    record(**{"swept bytes": sweep.bytes, "coverage": sweep.bytes / sweep.total_bytes})
    assert sweep.bytes > 0.9 * sweep.wanted_bytes, "the card cannot give the memory that is free"
    for pattern in sweep.patterns(seeded=values == "seeded"):
        sweep.write(pattern)
        if bad := sweep.bad_words(pattern):
            pytest.fail(f"pattern {pattern.name}: {'; '.join(bad)}", pytrace=False)
        assert sweep.sees_a_wrong_bit(pattern), "the card's comparison misses a planted error"
