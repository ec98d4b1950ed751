"""What a load says of streets once they are indexed: their length, and whether they reach rows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nearwise_server.index.collection import Collection
from nearwise_server.index.segment import Part, Segment
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.index.streets import StreetIndex
from nearwise_server.kernel.bits import as_mask
from nearwise_server.kernel.structs import Floats
from nearwise_server.kinds.vocabulary import load_table
from nearwise_server.model.errors import quoted
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.spatial.joining import NO_DOORS

FAR_METRES = 200
# Streets cover a collection if this share of its rows is near them. Features may well be of a far
# larger area than the objects, so one is enough.
_LEAST_NEAR_SHARE = {Kind.OBJECTS: 0.9, Kind.FEATURES: 0}


class StreetReport(NamedTuple):
    # By the name of each network: its length, and then how near it comes to each collection.
    lines: dict[str, list[str]]
    # By name, for each collection that no network covers.
    warnings: dict[str, str]

    def messages(self) -> list[str]:
        warnings = [f"warning: {warning}" for warning in self.warnings.values()]
        return ["\n  ".join(lines) for lines in self.lines.values()] + warnings


def report_on(snapshot: Snapshot) -> StreetReport:
    return street_report(list(snapshot.streets.values()), snapshot.collections.values())


def street_report(
    networks: Sequence[StreetIndex], collections: Iterable[Collection]
) -> StreetReport:
    report = StreetReport({streets.name: [_length(streets)] for streets in networks}, {})
    for held in collections if networks else ():
        name = held.name
        if held.planar:
            report.warnings[name] = (
                f"{quoted(name)} is planar, so no walk starts or ends there;"
                " load it with longitude and latitude, or with --crs"
            )
            continue
        near_counts = []
        for streets in networks:
            if len(distances := _distances(streets, held)):
                report.lines[streets.name].append(f"{name}: {_spread(distances)}")
                near_counts.append(int((distances <= FAR_METRES).sum()))
        if near_counts and max(near_counts) < max(_LEAST_NEAR_SHARE[held.kind] * len(held), 1):
            report.warnings[name] = (
                f"the streets do not cover {quoted(name)}:"
                f" {len(held) - max(near_counts):,} of {len(held):,} {held.kind} lie more than"
                f" {FAR_METRES} m from any street, and would walk to the nearest in a straight"
                " line; load streets from an extract that covers them"
            )
    return report


def _length(streets: StreetIndex) -> str:
    line = f"{streets.name}: {_metres(streets.metres)} to walk on"
    if count := streets.dropped_parts:
        parts = f"{count:,} part{'s' * (count != 1)}"
        line += f"; dropped {_metres(streets.dropped_metres)} in {parts} cut off from the rest"
    return line


def _spread(distances: Floats) -> str:
    if far := int((distances > FAR_METRES).sum()):
        return (
            f"{far:,} of {len(distances):,} lie more than {FAR_METRES} m from any street"
            f" (the farthest {_metres(distances.max())})"
        )
    return f"all lie within {FAR_METRES} m of a street"


def _metres(length: float) -> str:
    return f"{length:.0f} m" if length < 1000 else f"{length / 1000:,.1f} km"


def _distances(streets: StreetIndex, held: Collection) -> Floats:
    """From each row to the nearest street. Rows whose shapes are too long to join are left out."""
    found = [np.empty(0)]
    for part in held.parts:
        if streets.doors(part.segment) is not NO_DOORS:
            is_live = ~as_mask(part.deleted, part.segment.size)
            found.append(streets.connectors(part.segment)[is_live])
    return np.concatenate(found)


def places_of(name: str, rows: Rows) -> Collection:
    """Enough of a collection for `street_report`, which is quick to index as it has no words."""
    core = {column: rows.table[column] for column in ("id", "x", "y", "shape")}
    segment = Segment.build(
        Rows.from_columns(rows.kind, rows.planar, core), load_table(), hastily=True
    )
    return Collection(name, (Part.whole(segment),))
