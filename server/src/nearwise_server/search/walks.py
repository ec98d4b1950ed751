"""Sets a search up to walk: chooses its streets, and gives each walking wish its doors."""

from collections.abc import Sequence

from nearwise_server.index.collection import Collection
from nearwise_server.index.object_tree import ObjectSet
from nearwise_server.index.proximity import names_every_nearest
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.index.streets import MOST_DOORS, StreetIndex
from nearwise_server.kernel.bits import no_bits
from nearwise_server.model.errors import Reason, UserError, invalid, quoted
from nearwise_server.model.query import Query
from nearwise_server.search.planner import ENDLESS
from nearwise_server.search.scratch import bytes_of
from nearwise_server.search.spreads import Spread, bytes_in, make_room_in
from nearwise_server.search.state import Cover, Ground, State, Walk, Wish
from nearwise_server.spatial.forest import FANOUT
from nearwise_server.spatial.joining import NO_DOORS, Doors, join
from nearwise_server.spatial.outline_building import no_outlines

# What a field costs, in work. Outings get a third of that before they give way to it.
_JUNCTION_WORK, _MATCH_WORK, _OUTING_SHARE = 20, 40, 3


def streets_for(snapshot: Snapshot, query: Query, objects: Collection) -> StreetIndex | None:
    """None unless some preference walks."""
    walking = [number for number, each in enumerate(query.preferences) if query.walks(each)]
    if not walking:
        return None
    field = f"preferences[{walking[0]}].walk" if query.preferences[walking[0]].walk else "walk"
    if objects.planar:
        raise UserError(
            f"{field} needs latitude and longitude, but {quoted(objects.name)} is planar; load it"
            " with its coordinate system, and streets from an OpenStreetMap extract",
            field=field,
        )
    if not (names := snapshot.street_names):
        raise UserError(
            f"{field} needs streets, and none are loaded; give an OpenStreetMap extract as"
            " --streets FILE or Engine(streets=...), or store it with nearwise import streets",
            Reason.COLLECTION_NOT_FOUND,
            field,
        )
    name = query.streets or (names[0] if len(names) == 1 else "")
    if name not in names:
        allowed = f"the name of some streets ({', '.join(sorted(names)[:30])})"
        reason = Reason.COLLECTION_NOT_FOUND if name else Reason.INVALID_FIELD
        raise invalid("streets", name or None, allowed, reason)
    if name not in snapshot.streets:
        raise snapshot.unindexed[name].refusal(name, "streets")
    return snapshot.streets[name]


def doors_of(streets: StreetIndex, collection: Collection) -> list[Doors]:
    doors = [streets.doors(part.segment) for part in collection.parts]
    if NO_DOORS in doors:
        raise UserError(
            f"walk cannot reach {quoted(collection.name)}, whose shapes' outlines have over"
            f" {MOST_DOORS:,} points to be reached at; leave out the largest",
            Reason.LIMIT_EXCEEDED,
            "walk",
        )
    return doors


def point_doors(streets: StreetIndex, wish: Wish) -> list[Doors]:
    return [join(streets.network, wish.pairing.parts[0].part.index.positions, no_outlines(False))]


def let_walk(wish: Wish, doors: list[Doors], streets: StreetIndex) -> Wish:
    # Each of a junction's labels is compared with the others.
    field_work = _JUNCTION_WORK * streets.junction_count * wish.many**2
    field_work += _MATCH_WORK * wish.most_matches
    walk = Walk(
        doors=doors,
        field=Spread(),
        most_outing_work=field_work // _OUTING_SHARE,
        most_outings=wish.most_matches,
    )
    return wish.set(walks=True, walk=walk)


def own_walk(shared: Walk) -> Walk:
    walk = shared.copy()
    walk.field = shared.field.copy()
    return walk


def limit_outings(wishes: Sequence[Wish], junctions: int) -> None:
    """In place of what `let_walk` chose."""
    for walk in (wish.walk for wish in wishes if wish.walks):
        walk.most_outings = walk.most_outing_work = min(junctions * _JUNCTION_WORK, ENDLESS)


def put_on_ground(state: State, streets: StreetIndex, doors: list[Doors]) -> None:
    """`doors` are those of the objects."""
    state.set(walks=True, ground=Ground(network=streets.network, doors=doors))
    scratch = state.scratch.set(start_edge=-1)
    if scratch.outing.place_count < streets.junction_count:
        make_room_in(scratch.outing, streets.junction_count)
        scratch.bytes = bytes_of(scratch)


def with_new_fields(wishes: Sequence[Wish], swept: ObjectSet | None = None) -> list[Wish]:
    """Copies, for a sweep with a match tree of its own. One on threads gives its objects."""
    copies, swept_objects = [wish.copy() for wish in wishes], swept.size if swept else 0
    for wish in copies:
        if wish.walks:
            wish.walk = Walk(
                doors=wish.walk.doors,
                field=Spread(),
                neighbours=no_bits(swept_objects + FANOUT),
                # About what looking from every leaf would take.
                visits_left=swept_objects // 2,
                needs_no_field=swept is not None and _names_every_best(wish.cover, swept),
            )
    return copies


def _names_every_best(cover: Cover, objects: ObjectSet) -> bool:
    is_whole = cover.names_best and cover.parts == objects.part_count
    return is_whole and all(map(names_every_nearest, cover.proximities))


def field_bytes(state: State) -> int:
    fields = [wish.walk.field for wish in state.wishes if wish.walks] if state.walks else ()
    return sum(bytes_in(field, field.count) for field in fields)


def drop_fields(state: State) -> None:
    for wish in state.wishes:
        if wish.walks:
            wish.walk.field = Spread()


def make_room_for_labels(state: State) -> None:
    junctions, edges = state.ground.network.junction_count, state.ground.network.edge_count
    if state.scratch.outing.is_full:
        make_room_in(state.scratch.outing, junctions, junctions)
        state.scratch.bytes = bytes_of(state.scratch)
    for wish in state.wishes:
        if wish.walks and wish.walk.field.is_full:
            make_room_in(wish.walk.field, junctions + edges, junctions * wish.many * 5 // 4)
