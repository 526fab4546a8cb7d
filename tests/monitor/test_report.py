import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from trainer import events
from trainer.config import dump, load
from trainer.monitor.report import charts, render
from trainer.monitor.report.record import read
from trainer.monitor.watcher import watch

MARKUP = '</pre></title><script>document.title="ran"</script>'


@pytest.fixture
def folder(tmp_path):
    """A run that lost a worker at step 30, went back to step 10, and is still running."""
    config = load({"name": MARKUP, "data": {"train": "rows.csv", "target": "y"}})
    (tmp_path / "config.yaml").write_text(dump(config))
    phases = [{"data": 1, "compute": 2, "wait": 0, "exchange": 1}]
    with watch(config, tmp_path, show=False) as observe:
        for restarts, steps in enumerate([(0, 10, 20, 30), (10, 25, 40)]):
            observe(events.Started(config, steps[0], steps[0], 50, 10, restarts, []))
            for step in steps[1:]:
                observe(events.Advanced(step, step, step + 30.0 * restarts, 1 / step, 0.1, 1, [5, 5], phases))
                observe(events.Evaluated(step, step, {"loss": 2 / step, "auc": float("nan")}))
            if not restarts:
                observe(events.Recovering(1, MARKUP))
    return tmp_path


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self.texts.append(text)


def test_curves_leave_out_the_steps_that_a_fault_undid(folder):
    (run,) = read(folder)
    assert [each["step"] for each in run.progress] == [each["step"] for each in run.validation] == [10, 25, 40]
    assert [each["step"] for each in run.restarts] == [30]


@pytest.mark.parametrize("copies", [1, 2])
def test_the_page_is_self_contained_and_text_stays_text(folder, copies):
    page = Page(render([folder] * copies))
    assert "script" not in page.tags and not {"src", "href"} & page.attributes
    assert {MARKUP, "Rows per second", "Time by phase", "Staleness", "Config", "running"} <= set(page.texts)


def test_a_run_that_went_silent_is_shown_as_lost(folder):
    status = json.loads((folder / "status.json").read_text())
    (folder / "status.json").write_text(json.dumps(status | {"updated": 0}))
    assert "lost" in Page(render([folder])).texts


@pytest.mark.parametrize("values", [[0], [5, 5], [-3, 1e-9], [1e-40, 1e38], [1e-320, 2e-320], [0.1, None, 0.1000001]])
def test_any_finite_values_are_drawn_inside_the_chart(values):
    svg = charts.lines([charts.Line("line", 0, list(enumerate(values, 1)))])
    path = svg.rpartition(' d="M')[2].partition("h0")[0]
    heights = [float(point.split()[1]) for point in path.split("L")]
    assert all(charts.TOP <= height <= charts.HEIGHT - charts.BOTTOM for height in heights)


def test_only_the_first_steps_may_fall_off_the_scale():
    def drawn(points):
        return charts.lines([charts.Line("line", 0, points)]).rpartition(' d="M')[2].count("L") + 1

    assert drawn([(1, 50), (500, 2), (1000, 1)]) == 2
    assert drawn([(1, 50), (500, 2), (1000, 90)]) == drawn([(1, 1), (500, 2), (1000, 3)]) == 3


@pytest.mark.slow
def test_a_real_browser_builds_the_same_page(folder):
    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    (folder / "report.html").write_text(html := render([folder]))
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
    options = [*quiet.split(), "--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = [chromium, "--headless", *options, f"--user-data-dir={folder / 'profile'}", "--dump-dom"]
    built = Page(subprocess.check_output([*command, (folder / "report.html").as_uri()], text=True, timeout=120))
    assert built.tags.count("path") == Page(html).tags.count("path") > 20
    assert built.texts.count(MARKUP) == 3 and "script" not in built.tags
