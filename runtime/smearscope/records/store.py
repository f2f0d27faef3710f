"""The service's results, in SQLite."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from smearscope.errors import InputError
from smearscope_proto.v1.result_pb2 import SpecimenResult

_SCHEMA_VERSION = 1
# `place` orders the results, as a device's clock may have started in 1970.
_SCHEMA = f"""
BEGIN;
CREATE TABLE results (
    place INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    summary BLOB NOT NULL,
    compressed_fields BLOB NOT NULL
);
PRAGMA user_version = {_SCHEMA_VERSION};
COMMIT;
"""
_NEWEST = 2**63 - 1


class ResultStore:
    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / "results.sqlite3"
        try:
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            with self._connection() as database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if not version:
                    database.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot keep results in {data_dir}: {error}") from error
        if version > _SCHEMA_VERSION:
            raise InputError(f"{self._path} was written by a newer Smearscope")

    def save(self, result: SpecimenResult) -> None:
        """Returns once the result is on disk."""
        summary = SpecimenResult()
        summary.CopyFrom(result)
        summary.ClearField("fields")
        fields = zlib.compress(SpecimenResult(fields=result.fields).SerializeToString(), 1)
        with self._connection() as database:
            database.execute(
                "INSERT INTO results (id, summary, compressed_fields) VALUES (?, ?, ?)",
                (result.id, summary.SerializeToString(), fields),
            )

    def get(self, result_id: str, with_fields: bool) -> SpecimenResult | None:
        query = "SELECT summary, CASE WHEN ? THEN compressed_fields END FROM results WHERE id = ?"
        with self._connection() as database:
            row = database.execute(query, (with_fields, result_id)).fetchone()
        if row is None:
            return None
        return SpecimenResult.FromString(row[0] + (zlib.decompress(row[1]) if with_fields else b""))

    def page(self, size: int, before: int | None) -> tuple[list[SpecimenResult], int | None]:
        """Summaries, newest first; and the `before` of the next page, if there is one."""
        query = "SELECT place, summary FROM results WHERE place < ? ORDER BY place DESC LIMIT ?"
        with self._connection() as database:
            rows = database.execute(query, (before or _NEWEST, size + 1)).fetchall()
        summaries = [SpecimenResult.FromString(summary) for _, summary in rows[:size]]
        return summaries, rows[size - 1][0] if len(rows) > size else None

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=30)) as database, database:
            # FULL leaves the journal's deletion unsynced, so a power cut could undo a commit.
            database.execute("PRAGMA synchronous = EXTRA")
            yield database
