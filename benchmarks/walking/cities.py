"""A city's extract as it is, or as a square of copies that are joined into one network."""

import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import osmium
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import shapely
from scipy.sparse import csgraph

from benchmarks.walking.extract import segments_of
from benchmarks.walking.reference import Network
from nearwise_server.cache_folder import cache_folder
from nearwise_server.ingest import ReadOptions, read_rows, write_rows
from nearwise_server.model.rows import Kind, Rows

# So that copies do not tie, each is stretched by up to this much, and loses some of its places.
_STRETCH, _LOST_SHARE = 0.03, 0.1
_LINKS_A_SIDE = 8


class City(NamedTuple):
    name: str
    objects: Path
    features: Path
    streets: Path

    @property
    def serve_flags(self) -> list[object]:
        buildings = ["--with", "tag=building"] if self.objects == self.streets else []
        others = "--features", self.features, "--streets", self.streets
        return ["--objects", self.objects, *buildings, *others]

    def rows(self) -> dict[str, Rows]:
        is_extract = self.objects == self.streets
        objects = buildings_of(self.objects) if is_extract else _read(self.objects, Kind.OBJECTS)
        return {"objects": objects, "features": _read(self.features, Kind.FEATURES)}

    def segments(self) -> pa.Table:
        """For the peers, which do not use Nearwise's reading."""
        if self.objects == self.streets:
            return segments_of(self.streets)
        return pq.read_table(self.streets.with_name("segments.parquet"))


def _read(path: Path, kind: Kind) -> Rows:
    return read_rows(path, kind)[0]


def buildings_of(extract: Path) -> Rows:
    return read_rows(extract, Kind.OBJECTS, ReadOptions(tag=["building"]))[0]


def features_in(rows: Rows) -> list[dict]:
    """As the reference takes them."""
    shapes = shapely.from_wkb(rows.table["shape"].to_numpy(zero_copy_only=False))
    places = rows.table.select(["x", "y"]).to_pylist()
    return [place | {"shape": shape} for place, shape in zip(places, shapes, strict=True)]


def city(extract: Path, side: int) -> City:
    if side == 1:
        return City(extract.name, extract, extract, extract)
    folder = cache_folder() / "benchmarks" / f"{side}-by-{side}-{extract.name}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        _Copies(extract, side).write(draft)
        draft.rename(folder)
    files = (folder / name for name in ("objects.parquet", "features.parquet", "streets.osm.pbf"))
    return City(f"{side * side} copies of {extract.name}", *files)


class _Copies:
    def __init__(self, extract: Path, side: int):
        self._extract, self._side, self._rng = extract, side, np.random.default_rng(1)
        self._network = network = Network(segments_of(extract))
        self._nodes = np.column_stack([network.lon, network.lat])
        parts = csgraph.connected_components(network.graph)[1]
        self._main = np.flatnonzero(parts == np.bincount(parts).argmax())
        self._corner = self._nodes[self._main].min(axis=0)
        pitch = np.ptp(self._nodes[self._main], axis=0) * (1 + _STRETCH)
        self._shifts = np.array(list(product(range(side), repeat=2))) * pitch
        self._scales = self._rng.uniform(1 - _STRETCH, 1 + _STRETCH, self._shifts.shape)

    def write(self, folder: Path) -> None:
        buildings, places = buildings_of(self._extract), _read(self._extract, Kind.FEATURES)
        write_rows(self._copied(buildings, 0), folder / "objects.parquet")
        write_rows(self._copied(places, _LOST_SHARE), folder / "features.parquet")
        self._write_streets(folder)

    def _moved(self, points: np.ndarray, copy: int) -> np.ndarray:
        moved = (points - self._corner) * self._scales[copy] + self._corner + self._shifts[copy]
        return moved.round(7)

    def _copied(self, rows: Rows, lost_share: float) -> Rows:
        tables = []
        for copy in range(self._side**2):
            kept = rows.table.filter(self._rng.random(len(rows)) >= lost_share)
            x, y = self._moved(np.column_stack([kept["x"], kept["y"]]), copy).T
            shapes = shapely.from_wkb(kept["shape"].to_numpy(zero_copy_only=False))
            shapes = shapely.transform(shapes, lambda points, copy=copy: self._moved(points, copy))
            ids = pc.binary_replace_slice(kept["id"], 0, 0, f"{copy}/")
            core = {name: kept[name] for name in ("name", "text", "other_names")}
            core |= {"id": ids, "x": x, "y": y, "shape": shapely.to_wkb(shapes)}
            tables.append(Rows.from_columns(rows.kind, False, core).table)
        return Rows(rows.kind, False, pa.concat_tables(tables))

    def _links(self) -> list[tuple[int, int]]:
        """Between the outermost nodes of neighbours, in each of several bands."""
        links, side, count = [], self._side, len(self._nodes)
        for axis, step in (0, side), (1, 1):
            in_order = self._main[np.argsort(self._nodes[self._main, 1 - axis])]
            for band in np.array_split(in_order, _LINKS_A_SIDE):
                near, far = band[np.argsort(self._nodes[band, axis])[[0, -1]]]
                copies = (copy for copy in range(side**2) if copy // step % side < side - 1)
                links += [(copy * count + far, (copy + step) * count + near) for copy in copies]
        return links

    def _write_streets(self, folder: Path) -> None:
        network, copies, links = self._network, range(self._side**2), self._links()
        nodes = np.concatenate([self._moved(self._nodes, copy) for copy in copies])
        own = np.column_stack([network.first, network.second])
        ends = np.concatenate([*(own + copy * len(self._nodes) for copy in copies), links])
        on_ground = np.r_[np.tile(network.on_ground, len(copies)), np.ones(len(links), bool)]
        columns = {"on_ground": on_ground}
        for end, node in zip(("from", "to"), ends.T, strict=True):
            lon, lat = nodes[node].T
            columns |= {f"{end}_node": node + 1, f"{end}_lon": lon, f"{end}_lat": lat}
        pq.write_table(pa.table(columns), folder / "segments.parquet")
        # osmium turns lines of text into an extract far sooner than it takes objects.
        lines = folder / "streets.opl"
        with lines.open("w") as file:
            for id_, (lon, lat) in enumerate(nodes.tolist(), 1):
                file.write(f"n{id_} x{lon:.7f} y{lat:.7f}\n")
            for id_, (a, b, ground) in enumerate(np.c_[ends + 1, on_ground].tolist(), 1):
                file.write(f"w{id_} Thighway=path{'' if ground else ',bridge=yes'} Nn{a},n{b}\n")
        with osmium.SimpleWriter(folder / "streets.osm.pbf") as writer:
            osmium.apply(lines, writer)
        lines.unlink()
