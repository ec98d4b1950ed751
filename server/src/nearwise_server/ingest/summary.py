"""What a load understood, for the user to check."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from nearwise_server.model.escaping import printable
from nearwise_server.model.rows import AttributeType, Kind

_ATTRIBUTES_SHOWN = 12


@dataclass
class LoadSummary:
    file: str
    kind: Kind
    loaded: int = 0
    # What each of id, position, name and text was taken from.
    columns: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, AttributeType] = field(default_factory=dict)
    # The attributes that no row has, so that nothing shows their type.
    blank: set[str] = field(default_factory=set)
    # The number of rows for each cause.
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    # Where the loaded row with an index came from, as in "line 7".
    place: Callable[[int], str] = field(default=lambda index: f"row {index + 1}", compare=False)
    first_skipped: dict[str, str] = field(default_factory=dict)

    def skip(self, cause: str, count: int, first: str) -> None:
        self.skipped[cause] += count
        self.first_skipped.setdefault(cause, first)

    def __str__(self) -> str:
        lines = [f"{role}: {source}" for role, source in self.columns.items()]
        if self.attributes:
            shown = [
                f"{name} ({'empty' if name in self.blank else kind})"
                for name, kind in self.attributes.items()
            ]
            if len(shown) > _ATTRIBUTES_SHOWN:
                shown[_ATTRIBUTES_SHOWN:] = [f"and {len(shown) - _ATTRIBUTES_SHOWN:,} more"]
            lines.append("attributes: " + ", ".join(shown))
        for cause, count in self.skipped.items():
            lines.append(f"skipped {count:,}: {cause} (first: {self.first_skipped[cause]})")
        lines += [f"note: {note}" for note in self.notes]
        title = f"{self.file}: loaded {self.loaded:,} {self.kind}"
        return "\n  ".join(map(printable, [title, *lines]))


@dataclass
class StreetSummary:
    file: str
    # The walkable ways that gave a segment.
    ways: int = 0
    region: str = ""
    # The number of ways or segments for each cause.
    skipped: Counter[str] = field(default_factory=Counter)
    # What indexing found: the network's length, and how near it comes to each collection.
    network: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"{self.file}: loaded {self.ways:,} walkable way{'s' * (self.ways != 1)}"]
        if self.region:
            lines.append(f"region: {self.region}")
        lines += [f"skipped {count:,}: {cause}" for cause, count in self.skipped.items() if count]
        return "\n  ".join(map(printable, [*lines, *self.network]))
