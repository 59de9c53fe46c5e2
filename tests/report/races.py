"""A made-up race, in which the paired ratios and the ratios of the medians disagree."""

from layermark.analysis.folder import RaceTerms, Results
from tests.analysis.made_up import JITTER, row


def raced():
    """In turns, `new` takes 4% longer on the softmax of 2 channels, and as long on that of 3."""

    def side(name, channels, median, in_turns):
        paired = ";".join(str(in_turns * factor) for factor in JITTER)
        own = {"contender": name, "pairing": f"p{channels}", "paired_us": paired}
        return row(median, f"softmax n=1 c={channels}") | own | {"name": f"c{channels}"}

    rows = [
        row(9.0, "softmax n=1 c=1") | {"contender": "new"},
        row("unsupported", "softmax n=1 c=1") | {"contender": "old"},
        *(side("old", 2, 150.0, 100), side("new", 2, 140.0, 104)),
        *(side("old", 3, 100.0, 100), side("new", 3, 101.0, 100)),
    ]
    return Results(rows, (), race=RaceTerms(2, ["old", "new"]))
