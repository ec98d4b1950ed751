"""A feature's text: its text or category columns, the words of its tags, and aliases."""

from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.ingest import values
from nearwise_server.ingest.aliases import Aliases
from nearwise_server.ingest.osm_tags import tag_words
from nearwise_server.ingest.roles.layout import Layout
from nearwise_server.ingest.source import Load
from nearwise_server.model.errors import UserError


def feature_text(load: Load, table: pa.Table, layout: Layout) -> pa.ChunkedArray:
    aliases = Aliases.load(built_in=bool(layout.tags), path=load.options.aliases)
    parts = [text_column(table, name) for name in layout.text]
    for name in layout.tags:
        parts.append(_map_distinct(text_column(table, name), partial(tag_words, name.lower())))
    text = _join(parts, len(table))
    if not aliases:
        return text
    implied = [
        _map_distinct(text_column(table, name), partial(aliases.of_tag, name))
        for name in table.column_names
        if aliases.has_key(name)
    ]
    # One string for both, so that each distinct pair is worked out once.
    pairs = pc.binary_join_element_wise(
        text, _join(implied, len(table)), _scalar("\n"), null_handling="replace"
    )
    return _map_distinct(pairs, lambda pair: aliases.extend(*pair.rsplit("\n", 1)) or None)


def text_column(table: pa.Table, name: str) -> pa.ChunkedArray:
    text = values.as_text(table[name])
    if text is None:
        raise UserError(f"column {name!r} holds {table[name].type}; it must hold text")
    return text


def _join(parts: Sequence[pa.ChunkedArray], length: int) -> pa.ChunkedArray:
    """With spaces between. Null where every part is."""
    text = parts[0] if parts else pa.chunked_array([pa.nulls(length, pa.large_string())])
    for part in parts[1:]:
        text = pc.coalesce(pc.binary_join_element_wise(text, part, _scalar(" ")), text, part)
    return text


def _scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def _map_distinct(column: pa.ChunkedArray, change: Callable[[str], str | None]) -> pa.ChunkedArray:
    """Categories repeat, so Python sees each only once."""
    encoded = column.combine_chunks().dictionary_encode()
    changed = pa.array(map(change, encoded.dictionary.to_pylist()), pa.large_string())
    return pa.chunked_array([changed.take(encoded.indices)])
