"""Every collection as of one revision. A write makes a new snapshot, which shares the rest."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from nearwise_server.index.collection import Collection, object_set
from nearwise_server.index.gaps import Gaps, lower_gaps, measure_gaps
from nearwise_server.index.object_tree import ObjectSet
from nearwise_server.index.pairing import PairedPart, Pairing
from nearwise_server.index.segment import Part, Segment
from nearwise_server.index.streets import StreetIndex
from nearwise_server.kernel.strings import to_strings
from nearwise_server.kinds.vocabulary import KindTable, load_table
from nearwise_server.model.changes import Change, Delete, Drop, Replace, Upsert
from nearwise_server.model.errors import Reason, UserError, invalid, quoted
from nearwise_server.model.rows import Kind, Rows
from nearwise_server.model.streets import Streets, holds_streets
from nearwise_server.model.validation import check_fit

# By segment of features and name of objects.
GapTable = Mapping[tuple[Segment, str], Gaps]
_PLACING = "id", "name", "x", "y"


class Unindexed(NamedTuple):
    """A stored collection that could not be indexed. It can only be dropped or replaced."""

    # A `Kind`, or that of `Streets`.
    kind: str
    planar: bool
    cause: str

    def refusal(self, name: str, field: str = "collection") -> UserError:
        message = (
            f"collection {quoted(name)} could not be indexed ({self.cause}); drop it, or export it,"
            " mend it and import it with --replace"
        )
        return UserError(message, Reason.STORE_UNREADABLE, field)


class Edition:
    """Snapshots share one for as long as they differ only by writes of objects."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    revision: int = 0
    collections: Mapping[str, Collection] = field(default_factory=dict)
    gaps: GapTable = field(default_factory=dict)
    unindexed: Mapping[str, Unindexed] = field(default_factory=dict)
    # Tells this revision from its namesake in a history that a restore lost. Only a store sets it.
    stamp: str = ""
    # What every segment of features was indexed with.
    kinds: KindTable = field(default_factory=load_table)
    # Its objects are ranked once and not kept, and so have no gaps: see visitors.py.
    has_visitors: bool = False
    streets: Mapping[str, StreetIndex] = field(default_factory=dict)
    edition: Edition = field(default_factory=Edition)
    _found: dict[tuple[str, Kind | None], Collection] = field(default_factory=dict, init=False)
    _pairings: dict[tuple[str, str], Pairing] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        # Joined now, so that no search has to.
        for streets in self.streets.values():
            for collection in self.collections.values():
                for part in () if collection.planar else collection.parts:
                    streets.doors(part.segment)

    @staticmethod
    def build(
        collections: Mapping[str, Rows],
        revision: int = 0,
        read_only: bool = False,
        progress: Callable[[str], None] | None = None,
        kinds: KindTable | None = None,
        streets: Mapping[str, Streets] | None = None,
    ) -> Snapshot:
        kinds = kinds or load_table()

        def index(kind: Kind) -> dict[str, Collection]:
            return {
                name: Collection.build(name, rows, kinds)
                for name, rows in collections.items()
                if rows.kind == kind
            }

        if progress:
            progress(f"indexing {', '.join(collections)}")
        # Features take longest, so they stay in the thread that Ctrl-C reaches.
        with ThreadPoolExecutor(1, "nearwise-index") as helper:
            objects = helper.submit(index, Kind.OBJECTS)
            both = index(Kind.FEATURES) | objects.result()
        built = {name: both[name] for name in collections}
        if progress:
            progress("measuring gaps")
        gaps = _complete_gaps(built, {})
        if read_only:
            for collection in built.values():
                collection.parts[0].segment.drop_what_only_writes_need()
        if progress and streets:
            progress("joining the streets")
        networks = {name: StreetIndex.build(name, one) for name, one in (streets or {}).items()}
        return Snapshot(revision, built, gaps, kinds=kinds, streets=networks)

    def __contains__(self, name: str) -> bool:
        return name in self.collections or name in self.streets or name in self.unindexed

    @property
    def recent_rows(self) -> int:
        return sum(collection.recent_rows for collection in self.collections.values())

    @property
    def street_names(self) -> list[str]:
        """Unindexed ones still count, or a walk meant for them would go on others."""
        unindexed = (name for name, one in self.unindexed.items() if one.kind == Streets.kind)
        return [*self.streets, *unindexed]

    def collection(
        self, name: str, kind: Kind | None = None, field: str = "collection"
    ) -> Collection:
        """The collection of that name or, given no name, the only one of its kind."""
        if (found := self._found.get((name, kind))) is None:
            found = self._found[name, kind] = self._find(name, kind, field)
        return found

    def _find(self, name: str, kind: Kind | None, field: str) -> Collection:
        fitting = {
            known: collection
            for known, collection in self.collections.items()
            if kind is None or collection.kind == kind
        }
        if name in fitting:
            return fitting[name]
        if not name and len(fitting) == 1 and not self.unindexed:
            return next(iter(fitting.values()))
        # An unindexed collection still counts, or a search meant for it would go to another.
        kinds = [kind] if kind else list(Kind)
        names = [*fitting, *(n for n, one in self.unindexed.items() if one.kind in kinds)]
        meant = names[0] if not name and len(names) == 1 else name
        if meant in fitting:
            return fitting[meant]
        if meant in self.unindexed:
            raise self.unindexed[meant].refusal(meant, field)
        if name in self.streets and kind is None:
            raise holds_streets(name)
        known = ", ".join(sorted(names)[:30]) or "there is none"
        ambiguous = bool(names) and (not name or name in self)
        reason = Reason.INVALID_FIELD if ambiguous else Reason.COLLECTION_NOT_FOUND
        what = f"a collection of {kind}" if kind else "a collection"
        raise invalid(field, name or None, f"the name of {what} ({known})", reason)

    def pairing(self, features: Collection, objects: Collection) -> Pairing:
        key = features.name, objects.name
        if key not in self._pairings:
            parts = [
                PairedPart(
                    number=number, part=part.features, gaps=self.gaps[part.segment, objects.name]
                )
                for number, part in enumerate(features.parts)
            ]
            self._pairings[key] = Pairing(
                feature_count=features.size, part_count=len(parts), parts=parts
            )
        return self._pairings[key]

    def check(self, change: Change) -> None:
        if isinstance(change, Replace):
            return
        if isinstance(change, Drop) and change.collection in self:
            return
        collection = self.collection(change.collection)
        if isinstance(change, Upsert):
            types = collection.attribute_types
            check_fit(change.rows, collection.name, collection.kind, collection.planar, types)

    def is_routine(self, change: Change) -> bool:
        """Whether it passes `check`, can make no later change fail that, and is quick to index."""
        if (held := self.collections.get(change.collection)) is None:
            return False
        if not isinstance(change, Upsert):
            return isinstance(change, Delete)
        rows = change.rows
        return (
            (rows.kind, rows.planar) == (held.kind, held.planar)
            and rows.attribute_types.items() <= held.attribute_types.items()
            and rows.table["shape"].null_count == len(rows)
        )

    def apply(self, change: Change, revision: int) -> Snapshot:
        name, collections = change.collection, dict(self.collections)
        match change:
            case Replace(rows=Streets() as streets):
                network = StreetIndex.build(name, streets)
                return replace(self.with_streets(network), revision=revision)
            case Replace(rows=Rows() as rows):
                built = Collection.build(name, rows, self.kinds)
                return replace(self.with_collection(built), revision=revision)
            case Drop():
                return replace(self.without(name), revision=revision)
            case Delete():
                collections[name] = collections[name].without(to_strings(change.ids))
            case Upsert():
                collections[name] = collections[name].with_rows(change.rows)
                if change.rows.kind == Kind.OBJECTS:
                    added = _only_new(collections[name].parts[-1], change.rows)
                    for (segment, objects), kept in self.gaps.items():
                        if objects == name:
                            lower_gaps(kept, segment.inverted_file, added)
        written = replace(self, revision=revision, collections=collections, stamp="")
        if collections[name].kind == Kind.OBJECTS:
            return written
        return replace(written, gaps=_complete_gaps(collections, self.gaps), edition=Edition())

    def with_streets(self, streets: StreetIndex) -> Snapshot:
        """In place of anything that has its name."""
        rest = self.without(streets.name)
        return replace(rest, streets={**rest.streets, streets.name: streets})

    def with_collection(self, collection: Collection) -> Snapshot:
        """In place of any that has its name."""
        rest = self.without(collection.name)
        collections = {**rest.collections, collection.name: collection}
        return replace(rest, collections=collections, gaps=_complete_gaps(collections, rest.gaps))

    def without(self, name: str) -> Snapshot:
        collections = {known: one for known, one in self.collections.items() if known != name}
        unindexed = {known: one for known, one in self.unindexed.items() if known != name}
        streets = {known: one for known, one in self.streets.items() if known != name}
        gaps = _complete_gaps(collections, self.gaps)
        return Snapshot(
            self.revision, collections, gaps, unindexed, kinds=self.kinds, streets=streets
        )

    def merged(self) -> Snapshot:
        """The same rows in one segment a collection, with gaps as tight as they can be."""
        collections = {name: collection.merged() for name, collection in self.collections.items()}
        tight = {
            pair: gaps
            for pair, gaps in self.gaps.items()
            if not self.collections[pair[1]].recent_rows
        }
        gaps = _complete_gaps(collections, tight)
        return replace(self, collections=collections, gaps=gaps, edition=Edition())


def _only_new(last: Part, rows: Rows) -> ObjectSet:
    """Older rows that were folded in lower no gap, but finding that out costs as much."""
    if len(last) != len(rows):
        bare = Rows(rows.kind, rows.planar, pa.table({name: rows.table[name] for name in _PLACING}))
        last = Part.whole(Segment.build(bare, last.segment.kinds))
    return object_set([last])


def _complete_gaps(collections: Mapping[str, Collection], known: GapTable) -> GapTable:
    return {
        (part.segment, objects.name): known.get((part.segment, objects.name))
        or measure_gaps(part.segment.inverted_file, objects.objects)
        for objects in collections.values()
        for features in collections.values()
        if (objects.kind, features.kind) == (Kind.OBJECTS, Kind.FEATURES)
        and objects.planar == features.planar
        for part in features.parts
    }
