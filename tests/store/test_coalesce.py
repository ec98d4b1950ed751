from hypothesis import given, settings
from hypothesis import strategies as st

from nearwise_server.model.changes import Delete, Drop, Replace, Upsert
from nearwise_server.store.coalesce import coalesce
from tests.store.samples import contents, flats

names = st.sampled_from(["one", "two"])
ids = st.lists(st.sampled_from("abcd"), unique=True)
rows = st.builds(
    lambda ids, attributes: flats(ids, **attributes),
    ids,
    st.dictionaries(st.sampled_from(["price", "floor", "area"]), st.integers(0, 9)),
)
edits = st.builds(Upsert, names, rows) | st.builds(Delete, names, ids)
changes = st.one_of(edits, edits, st.builds(Replace, names, rows), st.builds(Drop, names))


def replay(changes):
    """Each collection's rows and attribute types, and those changes that could apply."""
    state = {name: (contents(flats("ab")), {}) for name in ("one", "two")}
    applied = []
    for change in changes:
        name = change.collection
        if isinstance(change, Replace):
            state[name] = contents(change.rows), change.rows.attribute_types
        elif name not in state:
            continue
        elif isinstance(change, Drop):
            del state[name]
        elif isinstance(change, Upsert):
            state[name][0].update(contents(change.rows))
            state[name][1].update(change.rows.attribute_types)
        else:
            for id_ in change.ids:
                state[name][0].pop(id_, None)
        applied.append(change)
    return state, applied


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(changes, max_size=12))
def test_coalesced_changes_are_few_and_have_the_same_effect(changes):
    expected, possible = replay(changes)
    folded = coalesce(possible)
    assert replay(folded)[0] == expected
    assert len(folded) <= 4
