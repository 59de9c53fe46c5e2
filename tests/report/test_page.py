"""report.html in a real browser."""

import os
import shutil
from dataclasses import replace

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from layermark.analysis.comparison import Comparison
from layermark.analysis.folder import Results
from layermark.analysis.result_set import ResultSet
from layermark.report.build import build_report
from tests.analysis.made_up import row
from tests.analysis.test_stored import FORMAT_1
from tests.study import rows_of

HOSTILE = '</script><img src=x onerror="document.title=1">' + "long" * 60
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--window-size=800,900"),
)


@pytest.fixture(scope="module")
def browser():
    if not ((chromium := shutil.which("chromium")) and (driver := shutil.which("chromedriver"))):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in (*FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


def test_the_page(browser, tmp_path):
    rows = [row(7.0 * c, f"softmax n=1 c={c}") | {"name": f"layer{c}"} for c in range(1, 251)]
    rows.append(row("wrong", "bypass n=1 c=1") | {"name": HOSTILE, "reason": HOSTILE})
    old = Results([rows[0], row(1.0, "softmax n=1 c=2")], ())
    results = Results(rows, ())
    build_report(ResultSet({HOSTILE: results}), tmp_path, Comparison(old, results))
    shutil.rmtree(tmp_path / "figures")
    browser.get((tmp_path / "report.html").as_uri())

    def find(selector):
        return browser.find_elements(By.CSS_SELECTOR, selector)

    def evaluate(expression):
        return browser.execute_script(f"return {expression}")

    assert browser.title == f"Layermark: {HOSTILE}"
    assert "250 of 251 rows passed" in find("#findings")[0].text
    assert "1 slower" in find("#findings")[0].text
    assert all(text in find("#failures")[0].text for text in (HOSTILE, rows[-1]["repro"]))
    assert evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    assert evaluate("performance.getEntriesByType('resource').length") == 0
    assert evaluate("document.documentElement.scrollWidth <= window.innerWidth")
    assert evaluate("[...document.links].every(link => document.querySelector(link.hash))")

    def names():
        return evaluate("[...document.querySelectorAll('summary')].map(each => each.textContent)")

    (_, search), (_, more) = find(".controls input"), find(".controls button")
    median = find("[aria-label='All results'] th")[4]
    assert len(names()) == 200
    more.click()
    assert len(names()) == 251
    for expected in (["layer1", "layer2"], ["layer250", "layer249"]):  # across µs and ms
        median.click()
        assert names()[:2] == expected
        assert names()[-1].startswith("</script>")
    search.send_keys("LAYER24 forward -layer241")
    assert names() == [f"layer{c}" for c in (*range(249, 241, -1), 240, 24)]
    assert browser.get_log("browser") == []


def test_the_same_results_give_the_same_bytes_whatever_matplotlibrc_says(study):
    study.layermark("report", FORMAT_1, "--out", "first")
    (study.folder / "matplotlibrc").write_text("font.family: serif\nsavefig.bbox: tight\n")
    (study.folder / "second/figures").mkdir(parents=True)
    (study.folder / "second/figures/roofline.pdf").touch()
    study.layermark("report", FORMAT_1, "--out", "second")
    first, second = (
        {path.relative_to(out): path.read_bytes() for path in out.rglob("*.*")}
        for out in (study.folder / "first", study.folder / "second")
    )
    assert first == second and len(first) == 16
    assert rows_of((study.folder / "first/figures/times.csv").read_text())[0]["label"][:2] == "'="


def test_a_run_without_any_time_still_has_a_page(tmp_path):
    results = Results.read(FORMAT_1)
    build_report(ResultSet({"failed": replace(results, rows=results.failures)}), tmp_path)
    assert results.failures[0]["reason"] in (tmp_path / "report.html").read_text()
    assert not list((tmp_path / "figures").iterdir())
