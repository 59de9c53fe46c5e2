import pytest

from layermark.analysis.hints import hints
from layermark.analysis.matching import Pair
from tests.analysis.made_up import row

NOISY = [90.0, 95.0, 100.0, 105.0, 110.0]
DISTURBED = [(100.0, median, median) for median in (150.0, 151.0, 152.0, 153.0, 154.0)]


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (row(100.1), []),
        (row(200.0), []),
        (row(200.0) | {"implementation": "other"}, ["1 of the changes came with another kernel"]),
        (row(200.0, backend="torch") | {"implementation": "other"}, []),
        (row(DISTURBED), ["not clearly in the minimum"]),
        (row(NOISY), ["rounds on each side"]),
        (row([90.0, 110.0]), ["use 4 or more"]),
    ],
)
def test_it_says_what_would_help(new, words):
    said = list(hints([Pair(row(100.0), new)], 5))
    assert len(said) == len(words)
    assert all(each in line for each, line in zip(words, said, strict=True))
