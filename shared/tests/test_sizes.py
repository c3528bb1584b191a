import pytest

from accel_testkit.sizes import parse_size


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("0", 0),
        ("1073741824", 2**30),
        ("12B", 12),
        ("1.5G", 3 * 2**29),
        (" 1.5 gib ", 3 * 2**29),
        ("2Ki", 2048),
        ("2mB", 2**21),
        (".5T", 2**39),
        ("9007199254740993", 2**53 + 1),
    ],
)
def test_a_size_is_read(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "G", "-1", "1e3", "1iB", "1P", "1,5G", "nan", "9" * 5000])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="is not a size"):
        parse_size(text)
