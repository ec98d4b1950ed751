"""The map page, run in a browser that can reach no host."""

import re
import shutil
import subprocess

import pytest

from nearwise_server.output import write_map

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
MARKUP = "</script><img src=x onerror=document.title=1>"
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium")


def rendered(path, script=""):
    with path.open("a") as page:
        page.write(f"<script>{script}</script>")
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={path.parent / 'profile'}"]
    page = subprocess.run([BROWSER, *flags, path.as_uri()], capture_output=True, timeout=120)
    return re.sub(r"(?s)<script.*?</script>", "", page.stdout.decode())


def test_hits_lines_and_pop_ups_show_and_names_stay_text(ranked, tmp_path):
    rows = {"lon": 179.998}, {"name": MARKUP, "lon": -179.999, "note": MARKUP}
    write_map(ranked(*rows, labels=[None, MARKUP]), tmp_path / "map.html")
    click = 'document.querySelector(".hit").dispatchEvent(new Event("click"))'
    page = rendered(tmp_path / "map.html", click)

    xs = sorted(map(float, re.findall(r'class="hit" transform="translate\(([\d.]+),', page)))
    assert len(xs) == 2
    # Both are in view and zoomed in on, though the date line runs between them.
    assert 100 < xs[1] - xs[0] < 400
    assert page.count("<line stroke=") == 2
    popup = page[page.index('id="popup"') :]
    assert "2. &lt;/script&gt;&lt;img" in popup
    assert "score 0.9429" in popup
    assert "42 m, score 0.9429" in popup
    assert "<img" not in page
    assert "<image" not in page


def test_an_empty_ranking_says_so(ranked, tmp_path):
    write_map(ranked(), tmp_path / "map.html")
    assert "Nothing matched" in rendered(tmp_path / "map.html")
