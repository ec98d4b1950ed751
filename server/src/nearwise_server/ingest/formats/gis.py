"""GeoPackage, Shapefile and FlatGeobuf, through GDAL."""

import zipfile
from pathlib import Path

import pyarrow as pa

from nearwise_server.ingest.formats.frames import flatten
from nearwise_server.ingest.sizes import check_archive
from nearwise_server.ingest.source import GEOMETRY, Load, Source, choose_layer
from nearwise_server.model.errors import UserError
from nearwise_server.model.extras import geo_library


def read_gis(load: Load) -> Source:
    pyogrio = geo_library("pyogrio")
    suffix = load.path.suffix.lower()
    try:
        if suffix == ".zip":
            location, layer = _zipped_shapefile(load), None
        else:
            location = str(load.path.resolve())
            layers = [name for name, geometry in pyogrio.list_layers(location) if geometry]
            layer = choose_layer(layers, load.options.layer, "layer")
        meta, table = pyogrio.read_arrow(
            location,
            layer=layer,
            encoding=load.options.encoding or None,
            # A GeoPackage's key is a real column, and often its only id.
            return_fids=suffix == ".gpkg",
        )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise UserError(f"it cannot be read: {error}") from error
    table = flatten(table.rename_columns({meta["geometry_name"] or "wkb_geometry": GEOMETRY}))
    try:
        table.validate(full=True)
    except pa.ArrowInvalid as error:
        # GDAL passes on the bytes of a Shapefile that declares no encoding.
        raise UnicodeError from error
    return Source.in_order(table, "feature", meta["crs"] or "")


def _zipped_shapefile(load: Load) -> str:
    check_archive(load.path)
    with zipfile.ZipFile(load.path) as archive:
        members = {
            name[: -len(".shp")]: name
            for name in archive.namelist()
            # macOS adds a "._" twin of each file.
            if name.lower().endswith(".shp") and not Path(name).name.startswith("._")
        }
    if not members:
        raise UserError("it holds no Shapefile; unzip any other format, such as GTFS's stops.txt")
    member = members[choose_layer(list(members), load.options.layer, "Shapefile")]
    return f"/vsizip/{load.path.resolve()}/{member}"
