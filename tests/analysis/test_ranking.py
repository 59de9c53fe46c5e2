from layermark.analysis.ranking import Ranking
from layermark.analysis.table import make_row
from layermark.core.result import Result, Status
from layermark.pipeline.direct import BenchRequest

TABLE = """type,name,c,count
softmax,rare,30,1
bypass,often,4,10
bypass,again,4,10
activation,lacking,5,1
"""


def row(run, items):
    """Each call takes a microsecond for each element."""
    layer = run.case.layer
    untimed = make_row(run, items, Result(Status.UNSUPPORTED, "planted"), "")
    return untimed | ({} if layer.c == 5 else {"status": "ok", "median_us": layer.n * layer.c})


def test_layers_are_weighted_by_their_count_and_setups_are_never_added_up(tmp_path):
    (path := tmp_path / "net.csv").write_text(TABLE)
    flags = {
        "backend": ["numpy"],
        "batch_size": ["1", "2"],
        "mode": ["inference", "forward", "backward"],
    }
    request = BenchRequest([str(path), "softmax c=30"], flags)
    rows = [row(*each) for each in request.matrix().items()]
    rankings = [
        (setup, Ranking.of(matrix, rows)) for _, setup, matrix in request.workloads_by_setup()
    ]
    assert [(setup, ranking.total_us) for setup, ranking in rankings] == [
        ("batch_sizes=1", 110),
        ("batch_sizes=1", 220),
        ("batch_sizes=2", 220),
        ("batch_sizes=2", 440),
    ]
    inference = rankings[0][1]
    assert [list(share.names) for share in inference.shares] == [["often", "again"], ["rare"]]
    assert inference.by_kind() == [("bypass", 80), ("softmax", 30)]
    assert [each["name"] for each in inference.untimed] == ["lacking"]
