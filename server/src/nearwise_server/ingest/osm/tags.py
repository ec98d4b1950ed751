"""The tags of many elements, as one long list."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearwise_server.ingest.osm.elements import Mask, owners, run_starts, starts_of
from nearwise_server.model.sparse import Ints, spread


@dataclass(frozen=True)
class Tags:
    """In the order of their elements. None is padded or has an empty value."""

    # The number of elements.
    count: int
    owners: Ints
    # Places in `key_names` and `value_texts`, which have no repeats.
    keys: NDArray[np.int32]
    values: NDArray[np.int32]
    key_names: list[str]
    value_texts: pa.Array

    @staticmethod
    def of(count: int, owners: Ints, keys: pa.ChunkedArray, values: pa.ChunkedArray) -> Tags:
        key_codes, key_names = _encoded(keys)
        value_codes, texts = _encoded(values)
        trimmed = pc.utf8_trim_whitespace(texts)
        if not trimmed.equals(texts):
            recoded, texts = _encoded(pa.chunked_array([trimmed]))
            value_codes = recoded[value_codes]
        tags = Tags(count, owners, key_codes, value_codes, key_names.to_pylist(), texts)
        empty = pc.index(texts, "").as_py()
        return tags if empty < 0 else tags.only(value_codes != empty)

    @staticmethod
    def of_elements(table: pa.Table) -> Tags:
        keys, values = pc.list_flatten(table["keys"]), pc.list_flatten(table["values"])
        return Tags.of(len(table), owners(table["keys"]), keys, values)

    @staticmethod
    def of_mappings(tags: Sequence[Mapping[str, str]]) -> Tags:
        keys = pa.chunked_array([[key for one in tags for key in one]], pa.large_string())
        values = pa.chunked_array([[text for one in tags for text in one.values()]], keys.type)
        counts = np.fromiter(map(len, tags), np.int64)
        return Tags.of(len(tags), np.repeat(np.arange(len(tags)), counts), keys, values)

    def only(self, tags: Mask) -> Tags:
        return replace(
            self, owners=self.owners[tags], keys=self.keys[tags], values=self.values[tags]
        )

    def of_rows(self, elements: Mask) -> Tags:
        if elements.all():
            return self
        kept = self.only(elements[self.owners])
        renumbered = np.cumsum(elements) - 1
        return replace(kept, count=int(elements.sum()), owners=renumbered[kept.owners])

    @cached_property
    def by_key(self) -> dict[str, Ints]:
        """The places of each key's tags. The keys are in the order of first use."""
        narrow = self.keys.astype(np.min_scalar_type(len(self.key_names)))
        order = np.argsort(narrow, kind="stable")
        starts = starts_of(np.bincount(self.keys, minlength=len(self.key_names)))
        used = np.flatnonzero(np.diff(starts))
        used = used[np.argsort(order[starts[used]])].tolist()
        return {self.key_names[key]: order[starts[key] : starts[key + 1]] for key in used}

    def places(self, key: str) -> Ints:
        return self.by_key.get(key, np.empty(0, np.int64))

    def distinct(self, key: str) -> tuple[list[str], Ints]:
        """The values that a key has, and which of them is at each of its `places`."""
        codes, which = np.unique(self.values[self.places(key)], return_inverse=True)
        return self.value_texts.take(codes).to_pylist(), which

    def having(self, key: str, test: Callable[[str], object]) -> Mask:
        """The elements whose value for the key passes. Python sees each value only once."""
        found = np.zeros(self.count, bool)
        if key in self.by_key:
            values, which = self.distinct(key)
            passes = np.array([bool(test(value)) for value in values])
            found[self.owners[self.places(key)[passes[which]]]] = True
        return found

    def with_keys(self, test: Callable[[str], object]) -> Mask:
        """The tags whose keys pass."""
        return np.array([bool(test(key)) for key in self.key_names], bool)[self.keys]

    def texts(self, places: Ints) -> pa.Array:
        return self.value_texts.take(self.values[places])

    def first_places(self, key: str) -> Ints:
        """An element should have a key once. If it has it twice, the first counts."""
        places = self.places(key)
        return places[run_starts(self.owners[places])]

    def column(self, key: str, width: int = 1) -> pa.ChunkedArray:
        """For a table that is `width` wide."""
        places = self.first_places(key)
        return spread(self.owners[places], self.texts(places), self.count, width)


def _encoded(texts: pa.ChunkedArray) -> tuple[NDArray[np.int32], pa.Array]:
    encoded = texts.dictionary_encode().combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary.cast(pa.large_string())
