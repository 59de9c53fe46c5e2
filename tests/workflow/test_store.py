"""Whatever is in a case's file, it gives a row or counts as absent."""

import json

import pytest

from layermark.analysis.table import from_csv, make_row, to_csv
from layermark.core.errors import BadInput
from layermark.core.result import Conditions, Result, Status
from layermark.store.cases import Store
from tests.workloads.test_networks import expanded

RUN, OTHER = expanded("softmax c=2", backend="numpy", mode="forward", batch_size="1,2")
RESULT = Result(
    Status.OK,
    rounds=((1.0, 2.0), (3.0,)),
    flags=("launch_bound",),
    conditions=(Conditions(1.0, throttle_reasons=("power",)),),
)
STRANGE = (None, -1, 1e999, "text", [], [[]], [None], {}, {"a": 1})


def mutants(value):
    """With each of its parts in turn replaced, or left out."""
    yield from STRANGE
    if isinstance(value, dict):
        for key, part in value.items():
            yield {other: value[other] for other in value if other != key}
            yield from (value | {key: mutant} for mutant in mutants(part))
    elif isinstance(value, list) and value:
        yield from ([mutant, *value[1:]] for mutant in mutants(value[0]))


@pytest.fixture
def saved(tmp_path):
    store = Store(tmp_path, "token", "retry")
    store.save(RUN, RESULT)
    assert store.load(RUN) == RESULT
    return store, next(tmp_path.glob("cases/*/*.json"))


def test_a_record_of_any_shape_gives_a_readable_row_or_none(saved):
    store, path = saved
    for mutant in mutants(json.loads(path.read_text())):
        path.write_text(json.dumps(mutant))
        if result := store.load(RUN):
            (row,) = from_csv(to_csv([make_row(RUN, [], result, "")]), "")
            assert row["min_us"] == 1.0


def test_a_file_that_is_cut_short_or_is_another_runs_counts_as_absent(saved):
    store, path = saved
    whole = path.read_bytes()
    path.with_stem(OTHER.id).write_bytes(whole)
    assert store.load(OTHER) is None
    for content in (*(whole[:size] for size in range(len(whole))), b"\xff" + whole, b"[" * 10**5):
        path.write_bytes(content)
        assert store.load(RUN) is None


def test_a_later_releases_file_is_not_taken_for_damage(saved):
    store, path = saved
    path.write_text('{"format": 99}')
    with pytest.raises(BadInput, match="needs a newer Layermark"):
        store.load(RUN)
