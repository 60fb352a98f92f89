import shutil
from copy import deepcopy

import matplotlib.pyplot as plt
import mudata
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import scbridge
from scbridge import InputError, report
from scbridge._checks import percent
from scbridge.pl import _layout
from scbridge.report import _page

pytestmark = pytest.mark.filterwarnings("ignore:::mudata")

SCRIPT = "<script>document.title='ran'</script>"
NAMES = [SCRIPT, "=1+1 & {{ 7*7 }}", r"$\x$", "T细胞\x07" + " of a very long name" * 5]
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module", autouse=True)
def flat_layout():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_layout, "run_umap", lambda embedding: embedding[:, :2])
        yield


@pytest.fixture(scope="module")
def trained():
    mdata = scbridge.datasets.simulate(n_reference=600, n_query=400, n_types=4, n_novel_types=1)
    obs = mdata["rna"].obs
    obs["cell_type"] = obs["cell_type"].cat.remove_unused_categories().cat.rename_categories(NAMES)
    mdata["atac"].obs["donor"] = np.repeat(["<b>one", "two"], [100, 300])
    counts = mdata["atac"].X
    counts.data[: counts.indptr[2]] = 0
    scbridge.SCBRIDGE.setup_mudata(mdata, batch_key="donor")
    model = scbridge.SCBRIDGE(mdata, max_rounds=2)
    model.train(batch_size=64)
    model.relabel(max_novelty=float(mdata["atac"].obs["scbridge_novelty"].quantile(0.9)))
    return mdata


@pytest.fixture(scope="module")
def path(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    figures = plt.get_fignums()
    report.write(trained, path, title="<i>Run</i>", compare="cell_type")
    assert plt.get_fignums() == figures
    return path


@pytest.fixture(scope="module")
def page(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


@pytest.fixture
def words(monkeypatch):
    """Render without drawing the plots."""
    monkeypatch.setattr(_page, "_image", lambda *args, **options: ("data:,", 0))
    return lambda mdata: BeautifulSoup(report.render(mdata), "html.parser")


def rows(page, section):
    return {
        row.th.get_text(): [cell.get_text().strip() for cell in row("td")]
        for row in page.select(f"#{section} tbody tr")
    }


def test_the_verdict_comes_first(trained, page):
    assert page.main.section["id"] == "verdict"
    assert trained.uns["scbridge"]["diagnostics"]["atac"]["verdict"] in page.main.section.text


def test_tables_count_the_cells(trained, page):
    obs, found = trained["atac"].obs, trained.uns["scbridge"]["diagnostics"]["atac"]
    types = rows(page, "types")
    counted = obs["scbridge_label"][2:].value_counts()  # the first two cells are empty
    assert {n: int(row[0]) for n, row in types.items()} == dict(counted)
    for name, row in rows(page, "proportions").items():
        assert row[0].startswith(f"{counted.get(name, 0) / 398:.1%}")
    cells = obs[obs["scbridge_label"] == SCRIPT]
    assert types[SCRIPT][4] == f"{cells['scbridge_confidence'].median():.2f}"
    assert int(types[SCRIPT][5]) == (trained["rna"].obs["cell_type"] == SCRIPT).sum()
    assert {n: row[0] for n, row in rows(page, "samples").items()} == {
        "<b>one": "100",
        "two": "300",
    }
    groups = [[cell.text for cell in row("td")] for row in page.select("#groups tbody tr")]
    assert {row[0]: int(row[2]) for row in groups} == dict(obs["scbridge_group"].value_counts())
    novel = ", ".join(found["novel_markers"].query("group == 'Novel 1'")["gene"][:6])
    assert [row[5] for row in groups if row[1] == "Unknown"][:1] == [novel]
    assert "left out here: 2 of the cells" in page.select_one("#types").text


def test_proportions_have_their_intervals(trained, page):
    row = scbridge.tl.proportions(trained, "donor").query("cell_type == @SCRIPT").iloc[1]
    heads = [head.text for head in page.select("#proportions thead th")]
    assert heads == ["Type", "All cells", "<b>one", "two"]
    text = f"{row.share:.1%} ({100 * row.low:.1f}–{100 * row.high:.1f})"
    assert rows(page, "proportions")[SCRIPT][2] == text


def test_methods_give_parameters_versions_and_the_source(page):
    methods = " ".join(page.select_one("#methods").text.split())
    for fact in (f"scbridge {scbridge.__version__}", "in 2 rounds", "seed 0", "“donor”", "torch"):
        assert fact in methods
    assert [link["href"] for link in page("a")] == ["https://doi.org/10.1038/s41467-023-41795-5"]


def test_one_failed_query_is_not_hidden_by_a_good_one(trained, words):
    mdata = mudata.MuData({"atac": trained["atac"].copy(), "bad": trained["atac"].copy()})
    mdata["bad"].obs["scbridge_label"] = pd.Categorical(["Unknown"] * 400)
    mdata.uns["scbridge"] = record = deepcopy(trained.uns["scbridge"])
    found = record["diagnostics"]["atac"]
    record |= {"queries": ["atac", "bad"], "reference": ""}
    record["diagnostics"] = {"atac": found | {"grade": "good"}, "bad": found | {"grade": "failed"}}
    page = words(mdata)
    assert page.select_one("#verdict")["class"] == ["failed"]
    assert [heading.text for heading in page.select("#verdict h3")] == [
        "atac: the confident labels can be used",
        "bad: do not use these labels",
    ]
    assert "The transfer failed for bad" in page.select_one("#types").text
    assert "a saved reference" in page.header.text


def test_the_verdict_names_types_that_are_mostly_guesses(trained, words):
    mdata = trained.copy()
    obs = mdata["atac"].obs
    guessed = (obs["scbridge_label"] == SCRIPT) & (np.arange(len(obs)) % 4 > 0)
    obs["scbridge_status"] = np.where(guessed, "ambiguous", "confident")
    assert words(mdata).select_one("#verdict .weak").text.endswith(f"for: {SCRIPT}.")


@pytest.mark.parametrize(
    ("share", "text"), [(0, "0%"), (0.001, "<1%"), (0.5, "50%"), (0.999, ">99%"), (1, "100%")]
)
def test_a_few_cells_are_not_rounded_away(share, text):
    assert percent(share) == text


def test_a_failure_leaves_the_earlier_report(trained, tmp_path):
    (path := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(InputError, match=r"no column 'leiden'.*`compare`"):
        report.write(trained, path, compare="leiden")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_in_a_browser(trained, path):
    api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        tab, fetched, complaints = browser.new_page(offline=True), [], []
        tab.on("request", lambda request: fetched.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(path.as_uri())
        assert [url for url in fetched if not url.startswith("data:")] == [path.as_uri()]
        assert not complaints
        assert tab.title() == tab.inner_text("h1") == "<i>Run</i>"
        assert tab.locator("script").count() == 0
        assert set(NAMES[:3]) <= set(tab.locator("#types tbody th").all_inner_texts())
        widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 5
        assert tab.locator("#groups article .own").first.bounding_box()["width"] > 2
        assert min(widths) > 200
        for width in (1280, 390):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            verdict = tab.locator("#verdict").bounding_box()
            assert verdict["y"] + verdict["height"] < 800
        browser.close()
