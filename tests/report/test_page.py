"""report.html in a real browser."""

import os
import shutil
from dataclasses import replace

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

from layermark.analysis.comparison import Comparison
from layermark.analysis.folder import ADVICE_COLUMNS, Results
from layermark.analysis.result_set import ResultSet
from layermark.api import compare
from layermark.report import build
from layermark.report.build import build_report
from layermark.report.numbers import TIMES
from tests.analysis.made_up import row
from tests.analysis.test_comparison import PUBLISHED
from tests.analysis.test_stored import FORMAT_1
from tests.report.races import raced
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


class Page:
    """A report that was mailed alone, on a screen of the given size."""

    def __init__(self, browser, folder, width=1300, height=800):
        shutil.rmtree(folder / "figures", ignore_errors=True)
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get((folder / "report.html").as_uri())
        self.browser = browser

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.browser.execute_script(script, selector)

    def control(self, section, name):
        return self.find(f'{section} [name="{name}"]')

    def rows(self, section):
        headings = self.each(f"{section} thead th", "e.textContent")
        cells = self.each(f"{section} tbody tr", "[...e.cells].map(cell => cell.innerText)")
        return [dict(zip(headings, own, strict=True)) for own in cells]


@pytest.fixture(scope="module")
def two_versions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_versions")
    names = ("changes", "speedup_by_machine", "headroom", "speedups", "times")  # to save time
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "REPORT_ITEMS", {name: build.REPORT_ITEMS[name] for name in names})
        build_report(ResultSet.read(PUBLISHED), folder)
    return folder


@pytest.mark.parametrize(("width", "height"), [(375, 667), (1300, 800)])
def test_two_screens_hold_the_answers_and_nothing_sticks_out(browser, two_versions, width, height):
    page = Page(browser, two_versions, width, height)
    for selector, words in {
        "#top": "2026-12-26, on Intel(R) Xeon(R)",
        "#answer-trust": "trusted? No.",
        "#answer-changes .counts": "20 slower",
        "#answer-changes .worst": "fc8, backward weights, batch 1",
        "#answer-changes [download$='.pdf']": "PDF",
        "#answer-changes .quiet": "drift can look like a change",
    }.items():
        found = page.find(selector)
        assert words in found.text and found.rect["y"] + found.rect["height"] < 2 * height
    fitting = "html, .scrolls" if width > 1000 else "html, .scrolls:has(.listing)"
    assert set(page.each(fitting, "e.scrollWidth - e.clientWidth")) == {0}
    assert all(page.each("a:not([download])", "!!document.querySelector(e.hash)"))
    assert browser.get_log("browser") == []


def test_every_slowdown_is_listed_worst_first_with_its_interval_and_kernel(browser, two_versions):
    page = Page(browser, two_versions)
    Select(page.control("#changes", "Verdict")).select_by_value("slower")
    rows = page.rows("#changes")
    speedups = [float(each["Speed-up"].partition(TIMES)[0]) for each in rows]
    assert len(rows) == 20 and speedups == sorted(speedups)
    assert rows[0]["Speed-up"].split() == [f"0.26{TIMES}", "0.18\N{EN DASH}0.59"]
    assert rows[0]["What changed"].startswith("kernel brgemm_bwd_w:avx512_core → brg_matmul")
    page.control("#rows", "Search").send_keys("slower")
    assert len(page.rows("#rows")) == 20
    advice = page.find("#answer-advice").text
    assert all(f"batch size {size}, on xeon-onednn-3.13" in advice for size in (1, 4, 16))


def test_filters_match_what_is_shown_and_work_by_keyboard(browser, two_versions):
    page = Page(browser, two_versions)
    headings = page.each("#rows thead th", "e.textContent")
    assert page.each("#rows .filters [name]", "e.name") == ["Search", *headings, "Sort by"]
    page.control("#rows", "Search").send_keys("convolution 16 backward")
    found = {(r["Type"], r["Batch"], r["Mode"].split()[0]) for r in page.rows("#rows")}
    assert found == {("convolution", "16", "backward")}
    ActionChains(browser).send_keys(Keys.TAB, "conv2", Keys.TAB * 2, "backward w").perform()
    assert [(r["Layer"], r["Mode"]) for r in page.rows("#rows")] == [
        ("conv2", "backward weights")
    ] * 2
    page.control("#rows", "Time").send_keys("> 1")  # of which unit?
    assert page.control("#rows", "Time").get_attribute("aria-invalid") == "true"
    page.control("#rows", "Time").send_keys("0 ms")
    page.find("#rows td:last-child summary").send_keys(Keys.ENTER)
    assert "noisy: the 95% interval reaches" in page.rows("#rows")[0]["Status"]
    page.control("#rows", "Time").send_keys(Keys.BACKSPACE * 2, "s")
    assert page.rows("#rows") == []


def test_each_figure_and_table_downloads_from_the_page_alone(browser, two_versions, tmp_path):
    page = Page(browser, two_versions)
    offers = page.each(
        "main > figure", "[!!e.querySelector('img'), e.querySelector('.links').innerText]"
    )
    assert {(is_figure, *text.split()) for is_figure, text in offers} == {
        (True, "PDF", "SVG", "CSV", "LaTeX"),
        (False, "CSV", "LaTeX"),
    }
    saving = {"behavior": "allow", "downloadPath": str(tmp_path)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", saving)
    contents = {"pdf": b"%PDF", "svg": b">geometric mean</text>", "tex": b"speedup_by_machine.pdf"}
    for extension, expected in (contents | {"csv": b"speedup_low"}).items():
        file = tmp_path / f"speedup_by_machine.{extension}"
        page.find(f"[download='{file.name}']").send_keys(Keys.ENTER)
        WebDriverWait(browser, 20, 0.05).until(lambda _, f=file: f.exists() and f.stat().st_size)
        assert expected in file.read_bytes()
    drawn = {each["case"] for each in rows_of(file.read_text()) if each["verdict"] == "slower"}
    assert drawn == set(
        compare(*PUBLISHED).query("verdict == 'slower' and layer != 'network'").case
    )


def test_a_race_is_judged_at_its_own_tolerance_and_proven_advice_is_on_top(browser, tmp_path):
    blank = dict.fromkeys(ADVICE_COLUMNS)
    proven = {"change": "Use bf16", "how": "--precision bf16", "recommended": True, "measured": 1.5}
    advice = [blank | proven, blank | {"change": "Use int8", "note": "too inexact"}]
    build_report(ResultSet({"race": replace(raced(), advice=advice)}), tmp_path)
    page = Page(browser, tmp_path)
    summary = page.find("#answer-changes").text
    assert f"new is slower in total than old: a speed-up of 0.9766{TIMES}" in summary
    assert "drift" not in summary
    verdicts = [each["Verdict"].splitlines() for each in page.rows("#changes")]
    assert verdicts == [["slower", "took turns"], ["same", "took turns"], ["missing"]]
    assert summary.splitlines()[1].startswith("Incomplete: the total leaves out 1 of 3 cases")
    assert page.find("#answer-advice").text.splitlines()[1:] == [
        f"Use bf16: a measured speed-up of 1.50{TIMES} on the whole model. --precision bf16",
        "Not recommended: Use int8 (too inexact).",
    ]


def test_names_stay_text_counts_add_up_and_long_tables_sort(browser, tmp_path):
    rows = [row(7.0 * c, f"softmax n=1 c={c}") | {"name": f"layer{c}"} for c in range(1, 251)]
    rows += [row(s, f"bypass n=1 c={c}") for c, s in ((2, "unsupported"), (3, "out_of_memory"))]
    rows.append(row("wrong", "bypass n=1 c=1") | {"name": HOSTILE, "reason": HOSTILE})
    old = Results([rows[0], row(1.0, "softmax n=1 c=2")], ())
    results = Results(rows, ())
    build_report(ResultSet({HOSTILE: results}), tmp_path, Comparison(old, results))
    page = Page(browser, tmp_path, width=800)
    assert browser.title == f"Layermark: {HOSTILE}"
    counts = ("250 of 253 rows passed", "1 unsupported, 1 out_of_memory, 1 wrong", "1 slower")
    assert all(text in page.find("#findings").text for text in counts)
    failures = page.find("#failures").text
    assert all(text in failures for text in (HOSTILE, rows[-1]["repro"], "out_of_memory"))
    assert page.each("img", "e.naturalWidth > 0") == [True, True]
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert page.each("html", "e.scrollWidth - e.clientWidth") == [0]

    def names():
        return page.each("#rows td:first-child summary", "e.textContent")

    assert len(names()) == 25
    page.find("#rows .tail button").click()
    assert len(names()) == 253
    for expected in (["layer1", "layer2"], ["layer250", "layer249"]):  # across µs and ms
        page.find("#rows th.time button").send_keys(Keys.ENTER)
        assert names()[:2] == expected and names()[-1].startswith("</script>")
    page.control("#rows", "Layer").send_keys("LAYER24")
    page.control("#rows", "Search").send_keys("-layer241")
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
