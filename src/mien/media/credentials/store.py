"""Finding and reading a file's manifest store, which is inside it or in a sidecar file."""

import glob
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import c2pa

from mien.errors import FileError, blame

OPAQUE = "application/octet-stream"  # signed as plain bytes, with the manifest in a sidecar
MEDIA_TYPES = {
    **{kind: f"image/{kind.lower()}" for kind in ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF")},
    **{"HEIF": "image/heic", "mp4": "video/mp4", "mov": "video/quicktime", "avi": "video/avi"},
}
SETTINGS = {
    "verify": {"remote_manifest_fetch": False, "ocsp_fetch": False, "verify_after_sign_hash": False},
    # By default a video is held in memory twice over while it is signed.
    "core": {"backing_store_memory_threshold_in_mb": 4, "merkle_tree_chunk_size_in_kb": 2048},
    "builder": {"thumbnail": {"enabled": False}},  # the source's would show the face unedited
}
# The signed file's bytes differ, as opposed to its manifest's.
CONTENT_CHANGED = {f"assertion.{name}Hash.mismatch" for name in ("data", "bmff", "boxes")}


class DamagedStoreError(FileError):
    """A file has credentials, but nothing can be read from them."""


@dataclass(frozen=True)
class Store:
    report: dict[str, Any]  # the library's detailed JSON
    sidecar: bytes | None = None

    @property
    def matches_content(self) -> bool:
        failures = self.report["validation_results"]["activeManifest"]["failure"]
        return not any(each["code"] in CONTENT_CHANGED for each in failures)


def name_sidecars(path: Path) -> tuple[Path, Path]:
    """The standard name, and one for when a file with another suffix has taken that."""
    return path.with_suffix(".c2pa"), path.with_name(path.name + ".c2pa")


def open_store(path: Path, kind: str, sidecar: Path | None = None) -> Store | None:
    with blame(path, "cannot be read"), path.open("rb") as file:
        content, context = sidecar.read_bytes() if sidecar else None, c2pa.Context.from_dict(SETTINGS)
        try:
            reader = c2pa.Reader.try_create(MEDIA_TYPES.get(kind, OPAQUE), file, content, context)
            if reader is None:
                return None
            with reader:
                return Store(json.loads(reader.detailed_json()), content)
        except c2pa.C2paError as error:
            if str(error).startswith("Remote"):
                raise FileError(path, "keeps its credentials on a server, which mien does not contact") from error
            raise DamagedStoreError(path, "has credentials that are damaged, or of an unknown kind") from error


def signs_sibling(sidecar: Path, path: Path) -> bool:
    """Whether `a.c2pa` belongs to `a.webm`, say, and so not to `a.mkv`."""
    for sibling in set(path.parent.glob(glob.escape(sidecar.stem) + ".*")) - {path, *name_sidecars(path)}:
        with suppress(FileError):
            if sibling.stem == sidecar.stem and (store := open_store(sibling, "", sidecar)) and store.matches_content:
                return True
    return False


def read_store(path: Path, kind: str) -> Store | None:
    """The embedded store, or else the sidecar that matches the file, or else the one that was meant to."""
    if kind in MEDIA_TYPES and (embedded := open_store(path, kind)):
        return embedded
    standard, own = name_sidecars(path)
    if standard.is_file():
        with suppress(DamagedStoreError):
            if (store := open_store(path, kind, standard)) and store.matches_content:
                return store
    if own.is_file():
        return open_store(path, kind, own)
    return open_store(path, kind, standard) if standard.is_file() and not signs_sibling(standard, path) else None
