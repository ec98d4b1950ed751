"""What an import may do to a collection that searches, watches and writers rely on."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.ingest.values import first_misfit
from nearwise_server.model.errors import UserError, quoted
from nearwise_server.model.escaping import printable
from nearwise_server.model.rows import ARROW_TYPES, CORE_SCHEMA, AttributeType, Rows
from nearwise_server.model.streets import Streets

# The changes of type, as (held, new), that lose nothing: `has` reads joined text and lists alike.
_HARMLESS_RETYPES = frozenset({(AttributeType.TEXT, AttributeType.LIST)})
# An OpenStreetMap tag on a smaller share of the rows may change its type.
_INCIDENTAL_SHARE = 0.05
_FAULTS_SHOWN = 3


def settle_blank_columns(rows: Rows, held: Rows | Streets | None) -> Rows:
    """A blank column is read as text for want of a value. It keeps its type, or has none yet."""
    types = rows.attribute_types
    blank = {
        name
        for name, attribute_type in types.items()
        if attribute_type is AttributeType.TEXT and not _count(rows.attribute(name))
    }
    if not blank:
        return rows
    known = held.attribute_types if isinstance(held, Rows) else {}
    attributes = {
        name: pa.nulls(len(rows), ARROW_TYPES[known[name]])
        if name in blank
        else rows.attribute(name)
        for name in types
        if name not in blank or name in known
    }
    core = {name: rows.table[name] for name in CORE_SCHEMA.names}
    return Rows.from_columns(rows.kind, rows.planar, core, attributes)


def check_replacement(
    name: str, held: Rows | Streets, rows: Rows | Streets, place: Callable[[int], str]
) -> None:
    _refuse(name, list(_faults(held, rows, place)))


def check_coverage(name: str, lost: Iterable[str]) -> None:
    """`lost` are the collections that only the streets being replaced cover."""
    _refuse(name, [f"it covers {quoted(one)}, and the file does not" for one in sorted(lost)])


def _refuse(name: str, faults: list[str]) -> None:
    if len(faults) > _FAULTS_SHOWN:
        faults[_FAULTS_SHOWN:] = [f"and {len(faults) - _FAULTS_SHOWN:,} more"]
    if faults:
        raise UserError(
            printable(
                f"{quoted(name)} was not replaced: {'; '.join(faults)}."
                " Mend the file, or add --force if this is meant"
            )
        )


def _faults(
    held: Rows | Streets, rows: Rows | Streets, place: Callable[[int], str]
) -> Iterator[str]:
    if (held.kind, held.planar) != (rows.kind, rows.planar):
        yield f"it holds {_described(held)}, and the file {_described(rows)}"
        return
    if isinstance(held, Streets) or isinstance(rows, Streets):
        return
    if not len(rows):
        if len(held):
            yield f"it has {len(held):,} rows, and the file none"
        return
    tagged = _is_openstreetmap(held) and _is_openstreetmap(rows)
    for column in ("name", "text"):
        if not tagged and _count(held.table[column]) and not _count(rows.table[column]):
            yield f"the file gives no row a {column}"
    types = rows.attribute_types
    for name, was in held.attribute_types.items():
        now = types.get(name)
        if now is was or (was, now) in _HARMLESS_RETYPES or (tagged and now is None):
            continue
        used = _count(held.attribute(name))
        if (was is AttributeType.TEXT and not used) or (
            tagged and used < _INCIDENTAL_SHARE * len(held)
        ):
            continue
        if now is None:
            yield f"the file has no column {quoted(name)}"
        else:
            yield _retyping(rows, name, was, place)


def _retyping(rows: Rows, name: str, was: AttributeType, place: Callable[[int], str]) -> str:
    column = rows.attribute(name)
    fault = f"{quoted(name)} would change from {was} to {rows.attribute_types[name]}"
    if (index := first_misfit(column, was)) >= 0:
        row_id = quoted(rows.table["id"][index].as_py())
        fault += f", as {place(index)} (id {row_id}) has {quoted(column[index].as_py())}"
    if was is AttributeType.TEXT:
        fault += f" (a header of {quoted(f'{name} [text]')} keeps it text)"
    return fault


def _is_openstreetmap(rows: Rows) -> bool:
    """By its ids, which also tell an extract that has been through another format."""
    ids = pc.match_substring_regex(rows.table["id"], r"^(node|way|relation)/")
    return bool(2 * pc.sum(ids, min_count=0).as_py() > len(rows))


def _described(rows: Rows | Streets) -> str:
    if isinstance(rows, Streets):
        return rows.kind
    return f"{rows.kind} with {'x and y' if rows.planar else 'lat and lon'}"


def _count(column: pa.ChunkedArray) -> int:
    return int(len(column) - column.null_count)
