import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from layermark.report.forks import run_in_forks


def test_every_task_has_ended_when_it_returns(tmp_path):
    def leave(number):
        (tmp_path / str(number)).write_text(str(os.getpid()))

    with ThreadPoolExecutor() as pool:  # as under Snakemake
        pool.submit(run_in_forks, (partial(leave, number) for number in range(7))).result()
    assert len({path.read_text() for path in tmp_path.iterdir()}) == 7


def test_an_error_reaches_the_caller(tmp_path):
    with pytest.raises(FileNotFoundError):
        run_in_forks([(tmp_path / "a").touch, (tmp_path / "gone/b").touch])
