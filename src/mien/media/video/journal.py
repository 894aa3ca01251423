"""The encoded frames of an unfinished video, kept so that the same command can go on from them."""

import hashlib
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import av

from mien.core.files import create_private
from mien.core.system import try_lock
from mien.errors import FileError

FORMAT = 2
FRAMING = struct.Struct("<II")  # a record's length and checksum
FIELDS = struct.Struct("<qqq??")  # pts, dts, duration, keyframe, and whether any face has been changed so far

PacketRow = tuple[int, int, int, bool, bytes]  # pts, dts, duration, keyframe, content


def pack_packet(packet: av.Packet) -> PacketRow:
    assert packet.pts is not None and packet.dts is not None
    return packet.pts, packet.dts, packet.duration or 0, packet.is_keyframe, bytes(packet)


def unpack_packet(row: PacketRow) -> av.Packet:
    pts, dts, duration, keyframe, content = row
    packet = av.Packet(len(content))
    packet.update(content)
    packet.pts, packet.dts, packet.duration, packet.is_keyframe = pts, dts, duration, keyframe
    return packet


class Journal:
    """A hidden, private file of packets beside the output. Its lock keeps two runs from writing that output at once."""

    def __init__(self, output: Path, job: str, lost_cause: Path) -> None:
        """`job` identifies the work. An error that blames `lost_cause` would recur, so nothing is kept after it."""
        self.lost_cause, self.heading = str(lost_cause), f"mien journal {FORMAT} {job}\n".encode()
        stem = ".mien-" + hashlib.sha256(bytes(Path(output.name))).hexdigest()[:16]
        self.path, self.draft, self.signed = (output.with_name(stem + end) for end in (".resume", ".part", ".signed"))
        if self.path.is_symlink():
            self.path.unlink()
        create_private(self.path)
        self.file = self.path.open("r+b")
        if not try_lock(self.file):
            self.file.close()
            raise FileError(output, "is being written by another mien")
        self.next_pts: int | None = None  # of the first frame that is not kept
        self.edited, self.count, kept = False, 0, 0
        # A new encoder can take over only at a keyframe, so all from the last one on is dropped.
        for offset, (pts, _, _, keyframe, _), edited in self.read_records():
            if keyframe and offset > len(self.heading):
                kept, self.next_pts, self.edited = offset, pts, edited
        self.file.truncate(self.file.seek(kept))
        if not kept:
            self.file.write(self.heading)

    def read_records(self) -> Iterator[tuple[int, PacketRow, bool]]:
        """Each one's offset, packet and `edited`, up to any that a kill or a power cut tore."""
        size = self.file.seek(0, os.SEEK_END)
        self.file.seek(0)
        if self.file.read(len(self.heading)) != self.heading:
            return
        while (offset := self.file.tell()) + FRAMING.size < size:
            length, checksum = FRAMING.unpack(self.file.read(FRAMING.size))
            record = self.file.read(min(length, size - offset))
            if len(record) < FIELDS.size or zlib.crc32(record) != checksum:
                return
            pts, dts, duration, keyframe, edited = FIELDS.unpack_from(record)
            yield offset, (pts, dts, duration, keyframe, record[FIELDS.size :]), edited

    def packets(self) -> Iterator[av.Packet]:
        """Those that were kept. They are read before any is added."""
        return (unpack_packet(row) for _, row, _ in self.read_records())

    def add(self, packet: av.Packet, edited: bool) -> None:
        *fields, content = pack_packet(packet)
        record = FIELDS.pack(*fields, edited) + content
        self.file.write(FRAMING.pack(len(record), zlib.crc32(record)) + record)
        if packet.is_keyframe and self.count:
            self.file.flush()
            self.next_pts = packet.pts
        self.count += 1

    def __enter__(self) -> Self:
        self.draft.unlink(missing_ok=True)
        create_private(self.draft)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        keep = error is not None and not (isinstance(error, FileError) and error.path == self.lost_cause)
        self.draft.unlink(missing_ok=True)
        self.signed.unlink(missing_ok=True)
        with suppress(OSError):  # a full disk has been reported already
            self.file.close()
        if not keep or self.next_pts is None:
            self.path.unlink(missing_ok=True)
