"""Advance notice of an import, so that servers index it before it takes effect.

Every revision after an import includes it, so a server that has yet to index one can answer no
write. An importer therefore posts its rows here first, and commits when the servers that claimed
the notice are ready. A notice is no part of the data: losing one costs only time.
"""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

from nearwise_server.model.errors import Reason, UserError
from nearwise_server.store.database import Connection, now_ms
from nearwise_server.store.encoding import LogPart
from nearwise_server.store.log import PART_COLUMNS

TABLES = (
    # The importer and each server at work on a notice. A row that is not renewed lapses.
    """CREATE TABLE nearwise_notices (
        notice TEXT NOT NULL,
        party TEXT NOT NULL,
        until BIGINT NOT NULL,
        PRIMARY KEY (notice, party)
    )""",
    f"""CREATE TABLE nearwise_notice_parts (
        notice TEXT NOT NULL,
        {PART_COLUMNS},
        PRIMARY KEY (notice, part)
    )""",
)
POLL_SECONDS = 0.1
RENEW_SECONDS = 1.0
# How long servers have to claim a notice.
CLAIM_SECONDS = 1.0
_SERVER_LAPSE_SECONDS = 5.0
# Longer, since an importer cannot renew its notice while it commits.
_IMPORTER_LAPSE_SECONDS = 120.0
# A server that is alive but stuck does not hold an import up for ever.
_PATIENCE_SECONDS = 900
_IMPORTER = "importer"

Transaction = Callable[[], AbstractContextManager[Connection]]


class Notices:
    def __init__(self, reading: Transaction, writing: Transaction):
        self._reading = reading
        self._writing = writing

    @contextmanager
    def given(self, parts: Sequence[LogPart]) -> Iterator[None]:
        """Commit the import within this."""
        notice = secrets.token_hex(8)
        self.claim(notice, _IMPORTER)
        try:
            time.sleep(CLAIM_SECONDS)
            if self._is_claimed(notice):
                self._post(notice, parts)
            # Before the commit, so that the store never holds the rows twice.
            with self._writing() as connection:
                connection.execute("DELETE FROM nearwise_notice_parts WHERE notice = ?", (notice,))
            self.claim(notice, _IMPORTER)
            yield
        finally:
            # The import's own outcome is what matters, and the notice lapses anyway.
            with suppress(UserError):
                self.release(notice, _IMPORTER)
                self.clear_lapsed()

    def open(self) -> list[str]:
        query = "SELECT notice FROM nearwise_notices WHERE party = ? AND until > ?"
        with self._reading() as connection:
            return [notice for (notice,) in connection.execute(query, (_IMPORTER, now_ms()))]

    def parts(self, notice: str) -> list[LogPart] | None:
        """None until all have been posted."""
        where = "FROM nearwise_notice_parts WHERE notice = ?"
        with self._reading() as connection:
            counting = connection.execute(f"SELECT count(*), max(parts) {where}", (notice,))
            posted, expected = counting.fetchone()
            if posted != expected:
                return None
            query = f"SELECT {', '.join(LogPart._fields)} {where} ORDER BY part"
            parts = [LogPart(*row) for row in connection.execute(query, (notice,))]
        if any(part.checksum != part.expected_checksum() for part in parts):
            raise UserError("the notice of an import fails its checksum", Reason.STORE_UNREADABLE)
        return parts

    def claim(self, notice: str, party: str) -> None:
        seconds = _IMPORTER_LAPSE_SECONDS if party == _IMPORTER else _SERVER_LAPSE_SECONDS
        with self._writing() as connection:
            connection.execute(
                "INSERT INTO nearwise_notices VALUES (?, ?, ?)"
                " ON CONFLICT (notice, party) DO UPDATE SET until = excluded.until",
                (notice, party, now_ms(seconds)),
            )

    def release(self, notice: str, party: str) -> None:
        with self._writing() as connection:
            query = "DELETE FROM nearwise_notices WHERE notice = ? AND party = ?"
            connection.execute(query, (notice, party))

    def clear_lapsed(self) -> None:
        """Remove what killed processes left."""
        with self._writing() as connection:
            connection.execute("DELETE FROM nearwise_notices WHERE until <= ?", (now_ms(),))
            connection.execute(
                "DELETE FROM nearwise_notice_parts"
                " WHERE notice NOT IN (SELECT notice FROM nearwise_notices WHERE party = ?)",
                (_IMPORTER,),
            )

    def _post(self, notice: str, parts: Sequence[LogPart]) -> None:
        """Returns once no server is at work on them."""
        insert = f"INSERT INTO nearwise_notice_parts VALUES (?{', ?' * len(LogPart._fields)})"
        # A transaction for each part lets writes in between.
        for part in parts:
            with self._writing() as connection:
                connection.execute(insert, (notice, *part))
            self.claim(notice, _IMPORTER)
        began = renewed = time.monotonic()
        while self._is_claimed(notice) and time.monotonic() < began + _PATIENCE_SECONDS:
            time.sleep(POLL_SECONDS)
            if time.monotonic() > renewed + RENEW_SECONDS:
                self.claim(notice, _IMPORTER)
                renewed = time.monotonic()

    def _is_claimed(self, notice: str) -> bool:
        query = (
            "SELECT count(*) FROM nearwise_notices WHERE notice = ? AND party <> ? AND until > ?"
        )
        with self._reading() as connection:
            return bool(connection.execute(query, (notice, _IMPORTER, now_ms())).fetchone()[0])
