"""Tables that are already in memory."""

from nearwise.frames import Frame
from nearwise_server.ingest.formats.parquet import flatten
from nearwise_server.ingest.source import GEOMETRY, Source


def frame_source(frame: Frame) -> Source:
    table = frame.table.rename_columns({frame.geometry: GEOMETRY} if frame.geometry else {})
    return Source.in_order(flatten(table), "row", frame.crs)
