import html
import json
import os
import re
import shutil
import subprocess

import pytest

import hpo
from tests.cli.conftest import DOLLARS, FORMULA, MARKUP

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"""
# The pages forbid scripts, so this one looks at them from outside, at the width of a phone.
PROBE = """<!DOCTYPE html><iframe width=400 src=run.html></iframe><iframe width=400 src=study.html>
</iframe><pre></pre><script>onload = () => document.querySelector("pre").textContent =
JSON.stringify([frames[0].document, frames[1].document].map(page => ({
  title: page.title,
  text: page.body.innerText,
  foreign: page.querySelectorAll("script, b, link, a, img:not([src^='data:'])").length,
  drawn: [...page.images].filter(image => image.naturalWidth).map(image => image.alt),
  images: page.images.length,
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
})))</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH: apt-get install chromium")
def test_reports_render_alone_with_users_text_as_text(tuned, tmp_path):
    shutil.copy(tuned.folder / "report.html", tmp_path / "run.html")
    space = {MARKUP: ["\x07<b>", DOLLARS], "n": [1, 2, 3, 4, 0]}
    hpo.write_report(hpo.minimize(lambda p: 1 / p["n"], space), tmp_path / "study.html")
    (tmp_path / "probe.html").write_text(PROBE)
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [CHROMIUM, *FLAGS.split(), *["--no-sandbox"] * as_root]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    page = subprocess.run(command, capture_output=True, check=True, timeout=240).stdout.decode()
    run, study = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", page)[1]))

    assert run["title"] == "Predicting <b>y</b> in customers.csv"
    assert "The model is linear. Its log loss on 80 held-back rows" in run["text"][:500]
    assert f"When to predict {FORMULA}" in run["text"]
    assert {"Feature influence", "Confusion matrix", "ROC curve", "Timeline"} <= set(run["drawn"])
    assert "The best value is 0.25" in study["text"]
    assert "ZeroDivisionError" in study["text"]
    assert {"Hyperparameter importance", "Effect of n"} <= set(study["drawn"])
    for found in (run, study):
        assert MARKUP in found["text"]
        assert (found["foreign"], found["overflow"]) == (0, 0)
        assert len(found["drawn"]) == found["images"]
