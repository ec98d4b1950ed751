from types import SimpleNamespace

import pytest

from nearwise_server.ingest import read_rows
from nearwise_server.ingest.options import ReadOptions
from nearwise_server.model.errors import UserError
from nearwise_server.model.rows import CORE_SCHEMA, Kind


@pytest.fixture
def load(tmp_path):
    """Read a file in `tmp_path`, first writing `content` to it if there is any."""

    def load(content=None, file="places.csv", kind=Kind.FEATURES, **options):
        path = tmp_path / file
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        rows, summary = read_rows(path, kind, ReadOptions(**options))
        columns = rows.table.select(CORE_SCHEMA.names).to_pydict()
        attributes = {name: rows.attribute(name).to_pylist() for name in rows.attribute_types}
        return SimpleNamespace(**columns, attributes=attributes, rows=rows, summary=summary)

    return load


@pytest.fixture
def refusal(load):
    """The one-line message with which a file is refused."""

    def refusal(*arguments, **options):
        with pytest.raises(UserError) as caught:
            load(*arguments, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal
