"""The page, the figure and the command."""

import os
import shutil
import subprocess
import sys

import pytest
from matplotlib.image import imread

import runner
from reports.pages import Page, svg_texts
from runner.cli.report import main
from runner.errors import InputError
from runner.reports import save_curves, write_report

AWKWARD = "<script>alert(1)</script>$\\frac{$&日本"


def test_the_page_shows_the_figures_needs_no_other_file_and_repeats(add_run, sweep, capsys):
    for seed, final in enumerate([60, 70, 110]):
        add_run(final, seed)
        add_run(final - 100, seed, learner="ppo")
    add_run(0, 3, status="failed", error="The loss is NaN.")
    assert main([f"runs={sweep}"]) == 0
    html, table = sweep / "report.html", sweep / "report.csv"
    assert capsys.readouterr().out == f"Wrote {html}\nWrote {table}\n"

    page = Page(html.read_text())
    assert "#1 learner=sac 3 80.00 [60.00, 110.0] – 0.800 [0.600, 1.100] – – – 10.0" in page.text
    assert "#2 learner=ppo 3 −20.00 [−40.00, 10.00]" in page.text
    assert "#1 learner=sac – 1.00 [1.00, 1.00]" in page.text
    assert "6 failed learner=sac on Pendulum-v1, seed 3 The loss is NaN." in page.text
    assert "Too few seeds: no setting has more than 3." in page.text
    assert [link for link in page.links if not link.startswith(("data:", "#"))] == ["./report.csv"]

    again = write_report([sweep], sweep.parent / "new" / "report.html")
    assert [path.read_bytes() for path in again] == [html.read_bytes(), table.read_bytes()]


@pytest.mark.filterwarnings("error")
def test_users_names_stay_text_in_the_page_and_the_figure(add_run, sweep):
    add_run(1, env=AWKWARD, typed={"demos.path": AWKWARD})
    add_run(2, env=AWKWARD, typed={"demos.path": "b\x01"})
    add_run(3, status="failed", error=AWKWARD).path.rename(sweep / "<script>")
    page = Page(write_report([sweep], sweep / "report.html")[0].read_text())
    assert "script" not in page.tags
    assert f"demos.path={AWKWARD}" in page.text
    (texts,) = map(svg_texts, page.images)
    assert {AWKWARD, f"demos.path={AWKWARD}", 'demos.path="b\\u0001"', "expert"} <= set(texts)


def test_cloning_is_not_drawn_against_environment_steps(add_run, sweep):
    add_run(50, algo="bc", curve=[(0, 0, 0), (9_000_000, 5, 50)], expert=None)
    alone = svg_texts(save_curves([sweep], sweep.parent / "alone.svg").read_bytes())
    assert {"gradient steps", "8M"} <= set(alone)
    assert "expert" not in alone
    add_run(80)
    mixed = svg_texts(save_curves([sweep], sweep.parent / "mixed.svg").read_bytes())
    assert {"all steps that shaped the policy", "1k", "algo=bc (dotted: final)"} <= set(mixed)
    assert "8M" not in mixed


def test_the_command_takes_several_folders_and_saves_a_png(add_run, sweep, tmp_path):
    first, second = add_run(10, curve=[(1000, 1, 10)]), add_run(20, env="Other-v0")
    add_run(30, env="Unnamed-v0")
    out, plot = tmp_path / "page.html", tmp_path / "curves.png"
    assert main([f"runs={first.path},{second.path}", f"out={out}", f"plot={plot}"]) == 0
    assert "Runs that count: 2 of 2" in Page(out.read_text()).text
    pixels = (imread(plot)[..., :3] * 255).round()
    assert (pixels == (0x1F, 0x77, 0xB4)).all(axis=-1).sum() > 1000  # the first setting's blue


def test_a_sweep_whose_jobs_all_failed_still_has_a_page(sweep):
    job = sweep / "a=1,b=2"
    (job / ".hydra").mkdir(parents=True)
    (job / ".hydra" / "overrides.yaml").write_text("- env=custom\n")
    (job / "result.json").write_text('{"status": "failed", "error": "env.id is missing."}')
    assert main([f"runs={job}"]) == 0
    assert "failed env=custom env.id is missing." in Page((job / "report.html").read_text()).text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "needs runs="),
        (["runs="], "lacks a folder's name"),
        (["runs=absent"], "absent is not a folder"),
        (["runs=sweep,empty"], "no run folder in or below .*empty"),
        (["runs=sweep", "out=report.csv"], r"out=report\.csv .* ends in \.html"),
        (["runs=sweep", "plot=curves.gif"], r"plot=curves\.gif .* ends in \.png"),
        (["runs=sweep", "plot=curves.png"], "No run has finished"),
        (["runs=sweep", "out=sweep/0/run.json/report.html"], "Cannot write"),
    ],
)
def test_bad_input_gets_one_message(add_run, tmp_path, monkeypatch, words, message):
    add_run(1, status=None)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        main(words)
    assert not list(tmp_path.rglob("*.html"))


@pytest.mark.slow
def test_the_command_imports_no_training_library():
    code = "import sys, runner.cli.report; print({'torch', 'mlflow', 'hydra'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def in_chromium(html, *flags):
    """The page's DOM, once it has loaded."""
    flags += ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync")
    flags += ("--disable-background-networking", "--disable-component-update", "--dump-dom")
    flags += ("--no-sandbox",) * (os.geteuid() == 0)
    flags += (f"--user-data-dir={html.with_name('profile')}", "--enable-logging=stderr")
    browser = subprocess.run(
        ["chromium", *flags, html.as_uri()], capture_output=True, text=True, check=True, timeout=120
    )
    assert ":CONSOLE" not in browser.stderr
    return Page(browser.stdout)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.parametrize("view", ["report", "run", "notebook"])
def test_chromium_shows_what_training_added_and_users_text_as_text(view, add_run, sweep, tmp_path):
    notes = "</td><marquee>mine</marquee><script>document.write('ran' + 'code')</script>"
    fields = {"policy_step": 700, "env_steps": 5432, "env_resets": 9}
    for seed in range(2):
        folder = add_run(80, seed, typed={"notes": notes}, cloned_start={"score": 0.321}, **fields)
    if view == "notebook":
        (html := tmp_path / "cell.html").write_text(runner.load(folder.path)._repr_html_())
    else:
        html = runner.report(sweep if view == "report" else folder.path, tmp_path / "r.html").page
    page = in_chromium(html)
    for shown in (notes, "Cloned start", "0.321", "Saved step", "700", "All steps", "5,432"):
        assert shown in page.text
    assert not {"script", "marquee"} & page.tags and "rancode" not in page.text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_chromium_draws_the_curves(add_run, sweep, tmp_path):
    for seed in range(5):
        add_run(80 + seed, seed)
        add_run(40 + seed, seed, learner="ppo")
    html, _ = write_report([sweep], tmp_path / "report.html")
    shot = tmp_path / "shot.png"
    in_chromium(html, "--window-size=1200,1200", f"--screenshot={shot}")
    pixels = imread(shot)[..., :3] * 255
    for colour in [(0x1F, 0x77, 0xB4), (0xFF, 0x7F, 0x0E)]:
        # A curve crosses most of the page; its dot in the table is 8 pixels wide.
        columns = (abs(pixels - colour).max(axis=-1) < 10).any(axis=0)
        assert columns.sum() > 600
