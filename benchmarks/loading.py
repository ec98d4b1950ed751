"""Load time and peak memory for each file format: `python -m benchmarks.loading`.

Each file is written by one process and read by another, so the peak is the reader's alone. It
includes the interpreter and its libraries. Building the index is not part of it.
"""

import argparse
import csv
import json
import multiprocessing
import resource
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from nearwise_server.ingest import read_rows
from nearwise_server.model.rows import Kind

CATEGORIES = ["cafe", "restaurant", "bar", "pharmacy", "school", "bank", "fast_food", "library"]


def generate(count):
    random = np.random.default_rng(1)
    return pa.table(
        {
            "id": [f"p{number}" for number in range(count)],
            "name": [f"Place {number}" for number in random.integers(count, size=count)],
            "lat": random.uniform(52.3, 52.7, count).round(7),
            "lon": random.uniform(13.1, 13.8, count).round(7),
            "category": random.choice(CATEGORIES, count),
            "rating": random.uniform(1, 5, count).round(1),
        }
    )


def records(table):
    for batch in table.to_batches(10_000):
        yield from batch.to_pylist()


def write_csv(table, path):
    with pa.output_stream(path) as file:
        pyarrow.csv.write_csv(table, file)


def write_multiline_csv(table, path):
    """Line breaks in cells and decimal commas, which both take the slower way."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerow(table.column_names)
        for row in records(table):
            writer.writerow(str(cell).replace(".", ",").replace(" ", "\n") for cell in row.values())


def write_json_lines(table, path):
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in records(table))


def write_overpass(table, path):
    nodes = [
        {"type": "node", "id": number, "lat": row["lat"], "lon": row["lon"], "tags": tags(row)}
        for number, row in enumerate(records(table), start=1)
    ]
    path.write_text(json.dumps({"elements": nodes}))


def write_osm(table, path):
    import osmium

    with osmium.SimpleWriter(path) as writer:
        for number, row in enumerate(records(table), start=1):
            at = row["lon"], row["lat"]
            writer.add_node(osmium.osm.mutable.Node(id=number, location=at, tags=tags(row)))


def tags(row):
    return {"name": row["name"], "amenity": row["category"], "stars": str(row["rating"])}


def with_geometry(table):
    import shapely

    points = shapely.to_wkb(shapely.points(table["lon"], table["lat"]))
    return table.drop_columns(["lat", "lon"]).append_column("geometry", pa.array(points))


def write_geoparquet(table, path):
    geo = {"primary_column": "geometry", "columns": {"geometry": {"encoding": "WKB"}}}
    pq.write_table(with_geometry(table).replace_schema_metadata({"geo": json.dumps(geo)}), path)


def write_gis(table, path):
    import pyogrio

    options = {"geometry_name": "geometry", "geometry_type": "Point", "crs": "EPSG:4326"}
    pyogrio.write_arrow(with_geometry(table), path, **options)


def write_zipped_shapefile(table, path):
    write_gis(table, path.with_suffix(".shp"))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for suffix in (".shp", ".shx", ".dbf", ".prj", ".cpg"):
            archive.write(path.with_suffix(suffix), "places" + suffix)


def write_workbook(table, path):
    import pyogrio

    pyogrio.write_arrow(table, path)


WRITERS = {
    "csv": write_csv,
    "csv.gz": write_csv,
    "multiline.csv": write_multiline_csv,
    "xlsx": write_workbook,
    "jsonl": write_json_lines,
    "parquet": pq.write_table,
    "geoparquet": write_geoparquet,
    "geojson": write_gis,
    "gpkg": write_gis,
    "shp": write_gis,
    "zip": write_zipped_shapefile,
    "osm.pbf": write_osm,
    "osm": write_osm,
    "overpass.json": write_overpass,
}


def write_file(extension, count, path):
    WRITERS[extension](generate(count), path)


def measure(path):
    started = time.perf_counter()
    rows, _ = read_rows(path, Kind.FEATURES)
    seconds = time.perf_counter() - started
    # Bytes on macOS, kibibytes elsewhere.
    unit = 1 if sys.platform == "darwin" else 1024
    return len(rows), seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    arguments = parser.parse_args()
    print("| format |", " | ".join(f"{count:,} rows" for count in arguments.rows), "|")
    print("|---" * (len(arguments.rows) + 1) + "|")
    for extension in arguments.formats:
        cells = []
        for count in arguments.rows:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"places.{extension}")
                in_new_process(write_file, extension, count, path)
                loaded, seconds, megabytes = in_new_process(measure, path)
            if loaded != count:
                sys.exit(f"{extension}: loaded {loaded:,} of {count:,} rows")
            cells.append(f"{seconds:.2f} s, {megabytes:,.0f} MB")
        print(f"| {extension} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
