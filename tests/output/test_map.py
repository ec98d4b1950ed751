"""The map page, in a real browser."""

import io
import re
import subprocess
import sys
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations
from threading import Thread

import numpy as np
import pyarrow as pa
import pytest
from matplotlib.image import imread

from nearwise import Lower, Near
from nearwise_server import Engine, demo
from nearwise_server.cli import maps
from nearwise_server.cli.main import main
from nearwise_server.output.map import ranking
from nearwise_server.output.map.page import write_map
from nearwise_server.output.map.tiles import Tiles
from tests.output.browser import PROGRAM, chromium
from tests.street_maps import PATH, osm_xml

MARKUP = "</script><img src=x onerror=document.title=1>$data"
FILES = ["--objects", str(demo.OBJECTS), "--features", str(demo.FEATURES)]
HOTEL = {"tourism": "hotel"}
WATER, PARK, FIRST_WISH = "b5d5e8", "d9e8cb", "1667d9"
DARKEST, PALEST = "3a1264", "fade82"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not PROGRAM:
        pytest.skip("needs Chromium")
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def page(tmp_path):
    return tmp_path / "map.html"


def runs_of(objects, wishes, **options):
    stream = Engine(pa.table(objects), demo.FEATURES).search(wishes, **options)
    return [run for run, _ in stream.runs()]


def pixels_in(browser, *colours):
    """For each colour, a row of x and y for each pixel of the map that has it."""
    [box] = browser.boxes("#map")
    image = np.rint(255 * imread(io.BytesIO(browser.screenshot()))[..., :3])
    image[:, : int(box["left"])] = image[int(box["bottom"]) :] = 0
    return [np.argwhere((image == list(bytes.fromhex(c))).all(axis=2))[:, ::-1] for c in colours]


def centre(box):
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def badges(browser):
    return dict(
        zip(browser.each("#badges *"), map(centre, browser.boxes("#badges *")), strict=True)
    )


def opened(browser):
    [text] = browser.each(".row[aria-expanded=true]")
    return " ".join(text.split())


def test_a_hit_opens_across_the_date_line_and_names_stay_text(browser, ranked, page):
    rows = {"lon": 179.998}, {"name": MARKUP, "lon": -179.999, "note": MARKUP, "tags": ["a", "b"]}
    write_map(ranked(*rows, labels=[None, MARKUP]), page)
    browser.open(page)
    at = badges(browser)
    assert 400 < at["2"][0] - at["1"][0] < 800
    browser.click(*at["2"])
    assert opened(browser) == (
        f"2 {MARKUP} 0.9429 A {MARKUP} 42 m, score 0.9429 B no place"
        f" id: 02 note: {MARKUP} tags: a; b"
    )
    assert browser.run("document.title") == f"Nearwise: coffee, {MARKUP}"
    assert not browser.each("img") and not browser.requests()
    assert browser.each("#credit") == [""]


def test_an_empty_ranking_says_so(browser, ranked, page):
    write_map(ranked(), page)
    browser.open(page)
    assert browser.each("#title") == ["Nothing matched"]


@pytest.mark.parametrize("screen", [{}, {"width": 375, "height": 667, "phone": True}])
def test_piled_hits_keep_their_numbers_and_16_wishes_differ(browser, page, screen):
    pile = {"lat": [60.17] * 30, "lon": [24.94] * 30}
    wishes = [Near("cafe", label=f"wish{at}") for at in range(16)]
    write_map(runs_of(pile, wishes, k=30), page)
    browser.open(page, **screen)
    assert sorted(map(int, badges(browser))) == list(range(1, 31))
    for one, other in combinations(browser.boxes("#badges *, #controls, #scale"), 2):
        apart = np.abs(np.subtract(centre(one), centre(other))) + 0.1
        assert (2 * apart >= [one[side] + other[side] for side in ("width", "height")]).any()
    assert len(set(browser.each("#wishes .letter"))) == 16
    assert len(set(browser.each("#wishes .letter", "element.style.background"))) == 16
    assert browser.run("document.documentElement.scrollWidth") == screen.get("width", 1200)


def test_a_whole_city_is_coloured_by_score_in_a_small_page(browser, page, monkeypatch):
    monkeypatch.setattr(ranking, "MAX_ATTRIBUTES", 150_000)
    east, north = np.random.default_rng(1).random((2, 200_000))
    flats = {"lon": 24.8 + east / 5, "lat": 60.1 + north / 10, "price": np.rint(1000 * east)}
    write_map(runs_of(flats, [Lower("price", good=0, scale=500)], k=None), page)
    assert page.stat().st_size < 25 * 200_000
    browser.open(page)
    assert browser.each("#title") == ["Top 200,000"]
    assert browser.each("#ticks span") == ["0.2500", "score", "1.0000"]
    assert "The first 150,000 have their attributes." in browser.each("#notes div")
    best, worst = pixels_in(browser, DARKEST, PALEST)
    west, east = np.median(best[:, 0]), np.median(worst[:, 0])
    assert east - west > 500
    browser.click((west + east) / 2, 350)
    rank, price = map(int, re.match(r"(\d+) .* price: (\d+)", opened(browser)).groups())
    assert 90_000 < rank < 110_000 and 450 < price < 550


def test_keys_and_fingers_move_the_map(browser, ranked, page):
    write_map(ranked({"lon": 24.9}, {"lon": 24.91}), page)
    browser.open(page, width=400, height=700, phone=True)

    def where():
        at = badges(browser)
        return pytest.approx((*at["1"], at["2"][0] - at["1"][0]), abs=30)

    x, y, apart = where().expected
    browser.touch([(200, 100)], [(200, 150)], [(200, 200)])
    assert where() == (x, y + 100, apart)
    browser.press("ArrowDown")
    assert where() == (x, y + 20, apart)
    browser.touch([(100, y), (300, y)], [(150, y), (250, y)])
    assert where() == (100 + x / 2, y + 10, apart / 2)
    browser.press("0")
    assert where() == (x, y, apart)
    browser.touch([(x, y)])
    assert opened(browser).startswith("1 Inn")
    browser.press("Escape")
    assert not browser.each(".row[aria-expanded=true]")


def test_planar_data_is_drawn_in_its_own_unit_with_y_upward(browser, page, tmp_path):
    (tmp_path / "a.csv").write_text("id,x,y\nlow,5e-6,1e-6\nhigh,5e-6,9e-6\n")
    wish = "--near x=5e-6,y=0 --radius 1e-5 --planar"
    assert not main(["query", *wish.split(), f"--objects={tmp_path}/a.csv", f"--map={page}"])
    browser.open(page)
    at = badges(browser)
    [bar], [length] = browser.boxes("#scale"), browser.each("#scale")
    assert (at["1"][1] - at["2"][1]) / bar["width"] * float(length) == pytest.approx(8e-6, rel=0.01)
    assert "the point\n0.000001" in browser.each(".row")[0]


def test_a_named_extract_is_drawn_with_its_credit_and_no_request(browser, page):
    backdrop = f"--map-backdrop={demo.STREETS}"
    assert not main(["query", "cafe", *FILES, "-k", "all", f"--map={page}", backdrop])
    browser.open(page)
    water, park = pixels_in(browser, WATER, PARK)
    assert len(water) > 3000 and len(park) > 3000
    # Kaisaniemi's bay lies north of its park.
    assert np.median(water[:, 1]) < np.median(park[:, 1])
    assert browser.each("#credit") == ["© OpenStreetMap contributors"]
    assert not browser.requests()


def test_a_walk_is_drawn_along_its_streets_and_told_in_minutes(browser, page, capsys, monkeypatch):
    monkeypatch.setattr(maps, "MOST_ROUTED_HITS", 1)
    # The shop lies 120 m east of the door, and the street goes round by the north.
    corners = {1: (0, 0), 2: (0, 100), 3: (120, 100), 4: (120, 0), 5: (-200, 0)}
    nodes = {id: (10 + x / 111_195, y / 111_195) for id, (x, y) in corners.items()}
    for id, tags in (1, HOTEL), (5, HOTEL), (4, {"shop": "supermarket"}):
        nodes[id] += (tags,)
    extract = page.with_name("town.osm")
    extract.write_text(osm_xml(nodes, [([5, 1, 2, 3, 4], PATH)]))
    files = [f"--objects={extract}", f"--features={extract}", f"--map={page}"]
    assert not main(["query", "supermarket", "--walk", "--radius=5min", "--format=csv", *files])
    assert "route" not in capsys.readouterr().out
    browser.open(page)
    assert browser.each(".match .figure") == ["4.0 min", "6.5 min"]
    assert browser.each("#notes div") == ["The first 1 have their routes."]
    [route] = pixels_in(browser, FIRST_WISH)
    at = badges(browser)
    pixels_a_metre = (at["1"][0] - at["2"][0]) / 200
    north = route[route[:, 1] < route[:, 1].min() + 3]
    assert (at["1"][1] - north[:, 1].mean()) / pixels_a_metre == pytest.approx(100, abs=2)
    assert np.ptp(north[:, 0]) / pixels_a_metre == pytest.approx(120, abs=3)


def test_the_demo_walks_as_it_suggests(browser, page, capsys, monkeypatch):
    monkeypatch.chdir(page.parent)
    assert not main(["demo"])
    [suggestion] = re.findall(r"Try: nearwise (.*)", capsys.readouterr().err)
    assert not main(suggestion.split())
    browser.open(page.with_name("hotels.html"))
    assert browser.each("#wishes .detail") == ["on foot"] * 2
    assert all(len(pixels) > 1000 for pixels in pixels_in(browser, FIRST_WISH, PARK))


def test_tiles_come_only_from_the_given_url(browser, ranked, page):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=partial(server.serve_forever, 0.01), daemon=True).start()
        origin = f"http://127.0.0.1:{server.server_port}"
        tiles = Tiles.parse(origin + "/{z}/{x}/{y}.png?key=$1", MARKUP)
        write_map(ranked({"lon": 24.9, "lat": -60.1}), page, tiles=tiles)
        browser.open(page)
        browser.run("Promise.allSettled([...document.images].map(image => image.decode()))")
        server.shutdown()
    zoom = int(asked[0].split("/")[1])
    x, y = 0.5 + 24.9 / 360, 0.5 - np.arcsinh(np.tan(np.radians(-60.1))) / (2 * np.pi)
    assert f"/{zoom}/{int(x * 2**zoom)}/{int(y * 2**zoom)}.png?key=$1" in asked
    assert sorted(browser.requests()) == sorted(origin + path for path in asked)
    assert browser.each("#credit") == [MARKUP]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--map-backdrop=missing.osm.pbf"], "a file that exists"),
        ([f"--map-backdrop={demo.OBJECTS}"], "ends in one of .pbf"),
        (["--map-tiles=http://127.0.0.1/{z}/{x}/{y}"], "--map-credit is not set"),
        (["--map-tiles=http://127.0.0.1/{z}/{x}", "--map-credit=Us"], "{z}/{x}/{y}.png"),
        (['--map-tiles=http://127.0.0.1">/{z}/{x}/{y}', "--map-credit=Us"], "{z}/{x}/{y}.png"),
        (["--map-credit=Us"], "goes with --map-tiles"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_loaded(page, capsys, flags, complaint):
    assert main(["query", "cafe", *FILES, f"--map={page}", *flags])
    [line] = capsys.readouterr().err.splitlines()
    assert complaint in line and not page.exists()


def test_without_the_geo_extra_only_a_backdrop_that_was_asked_for_fails(page):
    def run_demo(*flags):
        script = "import sys; sys.modules['shapely'] = None\n"
        script += "from nearwise_server.cli.main import main; sys.exit(main(sys.argv[1:]))"
        command = [sys.executable, "-c", script, "demo", f"--map={page}", *flags]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    asked = run_demo(f"--map-backdrop={demo.STREETS}")
    assert asked.returncode and "geo extra" in asked.stderr and not (asked.stdout or page.exists())
    unasked = run_demo()
    assert not unasked.returncode and page.exists()
    assert "the map has no streets: this needs shapely" in unasked.stderr
