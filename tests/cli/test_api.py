import pytest

from layermark.api import BadInput, bench


def test_bench_takes_one_value_or_a_list_for_each_axis():
    table = bench(
        "softmax c=10", backend="numpy", mode="forward", batch_size=[1, 4], cache="cold", rounds=2
    )
    assert list(table["n"]) == [1, 4]
    assert set(zip(table["status"], table["cache"], strict=True)) == {("ok", "cold")}
    assert (table["min_us"] <= table["median_us"]).all()


def test_a_misspelt_axis_is_refused():
    with pytest.raises(BadInput, match="did you mean 'precision'"):
        bench("softmax c=10", precison="f16")
