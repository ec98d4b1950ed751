"""The formats of `--format`. Each writes runs of hits, of which there is at least one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import BinaryIO, TextIO

from nearwise import tables
from nearwise.columns import Columns
from nearwise.hits import hits_of
from nearwise_server.model.escaping import json_text
from nearwise_server.output import templates
from nearwise_server.output.table import write_table
from nearwise_server.output.templates import Template

# A run of fewer hits is spelt by Python sooner than Arrow can be imported.
_LEAST_IN_BULK = 64
_THREADS = 2


def write_hits(runs: Iterable[Columns], format: str, file: TextIO, minutes: bool = False) -> int:
    """Returns how many there were. `minutes` is for a table, since programs always get metres."""
    sizes = []

    def counted() -> Iterator[Columns]:
        for run in runs:
            sizes.append(run.size)
            yield run

    if format == "table":
        write_table(counted(), file, minutes)
    else:
        _WRITERS[format](counted(), file)
    return sum(sizes)


def _write_json_lines(runs: Iterator[Columns], file: TextIO) -> None:
    first = next(runs)
    if templates.has_flat_matches(first):
        _bytes_of(file).writelines(_lines(chain([first], runs), templates.json_line))
        return
    for run in chain([first], runs):
        file.writelines(json_text(hit.to_dict()) + "\n" for hit in hits_of(run))


def _write_csv(runs: Iterator[Columns], file: TextIO) -> None:
    first = next(runs)
    file.write(templates.csv_header(first))
    _bytes_of(file).writelines(_lines(chain([first], runs), templates.csv_row))


def _write_geojson(runs: Iterator[Columns], file: TextIO) -> None:
    """A point for each hit, and after them a line for each route."""
    routes: list[bytes] = []

    def noting_routes() -> Iterator[Columns]:
        for run in runs:
            routes.extend(_route_features(run) if run.route_starts else ())
            yield run

    points, out = filter(None, _lines(noting_routes(), templates.geojson_feature)), _bytes_of(file)
    out.write(b'{"type": "FeatureCollection", "features": [' + next(points, b"")[1:])
    out.writelines(chain(points, routes, [b"\n]}\n"]))


def _route_features(run: Columns) -> Iterator[bytes]:
    for hit in hits_of(run):
        for title, best in zip(run.titles, hit.matches, strict=True):
            for match in (best, *best.others) if best and best.route else ():
                properties = {"rank": hit.rank, "id": hit.id, "preference": title}
                properties |= {"feature_id": match.feature_id, "distance": match.distance}
                line = {"type": "LineString", "coordinates": match.route}
                feature = {"type": "Feature", "geometry": line, "properties": properties}
                yield f",\n{json_text(feature)}".encode()


def _bytes_of(file: TextIO) -> BinaryIO:
    file.flush()
    return file.buffer


def _lines(runs: Iterable[Columns], template_of: Callable[[Columns], Template]) -> Iterator[bytes]:
    """Of each run. A long one is spelt in another thread, while the next is found."""
    with ThreadPoolExecutor(_THREADS, "nearwise-output") as threads:
        pending: deque[Future[bytes]] = deque()
        for run in runs:
            template = template_of(run)
            # Only Python spells routes, which come with few hits.
            if run.size < _LEAST_IN_BULK or run.route_starts:
                while pending:
                    yield pending.popleft().result()
                rows = zip(*(run.values(slot.field) for slot in template.slots), strict=True)
                yield "".join(map(template.fill, rows)).encode()
                continue
            from nearwise_server.output.bulk import fill_all

            pending.append(threads.submit(fill_all, template, run))
            if len(pending) > 2 * _THREADS:
                yield pending.popleft().result()
        yield from map(Future.result, pending)


def _write_parquet(runs: Iterator[Columns], file: TextIO) -> None:
    import pyarrow.parquet

    pyarrow.parquet.write_table(tables.to_arrow((run, 0) for run in runs), file.buffer)


_WRITERS = {
    "jsonl": _write_json_lines,
    "csv": _write_csv,
    "geojson": _write_geojson,
    "parquet": _write_parquet,
}
FORMATS = ("table", *_WRITERS)
