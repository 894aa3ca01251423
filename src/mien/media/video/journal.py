"""The encoded frames of an unfinished video, kept so that the same command can go on from them."""

import hashlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import av

from mien.errors import FileError

PacketRow = tuple[int | None, int | None, int, bool, bytes]  # pts, dts, duration, keyframe, content


def row_of(packet: av.Packet) -> PacketRow:
    return packet.pts, packet.dts, packet.duration or 0, packet.is_keyframe, bytes(packet)


def packet_of(row: PacketRow) -> av.Packet:
    pts, dts, duration, keyframe, content = row
    packet = av.Packet(len(content))
    packet.update(content)
    packet.pts, packet.dts, packet.duration, packet.is_keyframe = pts, dts, duration, bool(keyframe)
    return packet


class Journal:
    """A hidden SQLite file beside the output, which also keeps two runs from writing that output at once."""

    def __init__(self, output: Path, job: str, lost_cause: Path) -> None:
        """`job` identifies the work. An error that blames `lost_cause` would recur, so nothing is kept after it."""
        self.lost_cause = str(lost_cause)
        stem = ".mien-" + hashlib.sha256(bytes(Path(output.name))).hexdigest()[:16]
        self.path, self.draft, self.signed = (
            output.with_name(f"{stem}.{kind}") for kind in ("resume", "part", "signed")
        )
        self.database = sqlite3.connect(self.path, timeout=0)
        try:
            self.prepare(job)
        except sqlite3.DatabaseError as error:
            self.database.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise FileError(output, "is being written by another mien") from None
            if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise
            self.path.unlink()
            self.database = sqlite3.connect(self.path, timeout=0)
            self.prepare(job)

    def prepare(self, job: str) -> None:
        self.database.executescript(
            """
            PRAGMA locking_mode = EXCLUSIVE;
            BEGIN EXCLUSIVE;
            CREATE TABLE IF NOT EXISTS packets (pts, dts, duration, keyframe, content);
            CREATE TABLE IF NOT EXISTS state (job, next_pts, edited);
            COMMIT;
            """
        )
        state = self.database.execute("SELECT next_pts, edited FROM state WHERE job = ?", [job]).fetchone()
        if state is None:
            self.database.executescript("BEGIN; DELETE FROM packets; DELETE FROM state;")
            self.database.execute("INSERT INTO state VALUES (?, NULL, 0)", [job])
            self.database.commit()
        self.next_pts: int | None = state[0] if state else None  # of the first frame that is not kept
        self.edited = bool(state and state[1])

    def packets(self) -> Iterator[av.Packet]:
        return map(packet_of, self.database.execute("SELECT * FROM packets ORDER BY rowid"))

    def add(self, packet: av.Packet, edited: bool) -> None:
        """Each keyframe commits all before it, as a new encoder can take over only there."""
        assert packet.pts is not None
        if packet.is_keyframe and self.database.in_transaction:
            self.database.execute("UPDATE state SET next_pts = ?, edited = ?", [packet.pts, edited])
            self.database.commit()
            self.next_pts = packet.pts
        self.database.execute("INSERT INTO packets VALUES (?, ?, ?, ?, ?)", row_of(packet))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        keep = error is not None and not (isinstance(error, FileError) and error.path == self.lost_cause)
        self.draft.unlink(missing_ok=True)
        self.signed.unlink(missing_ok=True)
        self.database.close()
        if not keep or self.next_pts is None:
            self.path.unlink(missing_ok=True)
