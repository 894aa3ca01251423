"""Content Credentials: the signed C2PA manifest that says a picture was altered, and by which models."""

import hashlib
import io
import json
import logging
import shutil
import threading
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import c2pa

from mien.core.files import create_private, draft_of, publish, write_whole
from mien.errors import FileError, blame
from mien.media.credentials.keys import load_signer
from mien.media.photo.reader import Photo
from mien.media.photo.writer import PHOTO_SUFFIXES, photo_bytes

log = logging.getLogger(__name__)

ALTERED_BY_MODEL = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
OPAQUE = "application/octet-stream"  # signed as plain bytes, with the manifest beside the file
MEDIA_TYPES = {
    **{kind: f"image/{kind.lower()}" for kind in ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF")},
    **{"HEIF": "image/heic", "mp4": "video/mp4", "mov": "video/quicktime", "avi": "video/avi"},
}
UNREDACTABLE = ("c2pa.actions", "c2pa.hash", "c2pa.ingredient")
SETTINGS = {
    "verify": {"remote_manifest_fetch": False, "ocsp_fetch": False, "verify_after_sign_hash": False},
    # By default a video is held in memory twice over while it is signed.
    "core": {"backing_store_memory_threshold_in_mb": 4, "merkle_tree_chunk_size_in_kb": 2048},
    "builder": {"thumbnail": {"enabled": False}},  # the source's would show the face unedited
}


Source = tuple[Path, str]  # an input, and its kind


def sidecar_of(path: Path) -> Path:
    return path.with_name(path.name + ".c2pa")


def beside(path: Path, kind: str) -> bytes | None:
    """The manifest beside a file that cannot embed one."""
    return sidecar_of(path).read_bytes() if kind not in MEDIA_TYPES and sidecar_of(path).is_file() else None


def read_store(path: Path, kind: str, *, detailed: bool = False) -> dict[str, Any] | None:
    with blame(path, "has credentials that cannot be read", c2pa.C2paError), path.open("rb") as file:
        manifest = beside(path, kind)
        if manifest is None and kind not in MEDIA_TYPES:
            return None
        reader = c2pa.Reader.try_create(MEDIA_TYPES.get(kind, OPAQUE), file, manifest, c2pa.Context.from_dict(SETTINGS))
        if reader is None:
            return None
        with reader:
            return dict(json.loads(reader.detailed_json() if detailed else reader.json()))


def private_assertions(store: dict[str, Any]) -> list[str]:
    """The addresses, in a detailed store, of thumbnails and of notes that give a position."""
    return [
        f"self#jumbf=/c2pa/{label}/c2pa.assertions/{name}"
        for label, manifest in store["manifests"].items()
        for name, content in manifest["assertion_store"].items()
        if not name.startswith(UNREDACTABLE)
        and ("thumbnail" in name or "depthmap" in name or ":GPS" in json.dumps(content))
    ]


def describe_credentials(path: Path, kind: str) -> dict[str, Any] | None:
    store = read_store(path, kind)
    if store is None:
        return None
    manifest = store["manifests"][store["active_manifest"]]
    failures = [
        each["code"] for each in store.get("validation_results", {}).get("activeManifest", {}).get("failure", [])
    ]
    actions = [
        action for assertion in manifest.get("assertions", []) if assertion["label"].startswith("c2pa.actions")
        for action in assertion["data"]["actions"]
    ]  # fmt: skip
    return {
        "state": store.get("validation_state"),
        "changed_since_signing": any("hash.mismatch" in code.lower() for code in failures),
        "signer": manifest.get("signature_info", {}).get("issuer"),
        "software": [each.get("name") for each in manifest.get("claim_generator_info", [])],
        "edits": [
            action.get("description", action["action"])
            for action in actions
            if action["action"] not in ("c2pa.opened", "c2pa.redacted")
        ],
        "earlier_manifests": len(store["manifests"]) - 1,
        "problems": [code for code in failures if code != "signingCredential.untrusted"],
    }


def signed_sources(sources: Sequence[Source]) -> dict[Source, dict[str, Any]]:
    stores = {}
    for source in sources:
        try:
            if store := read_store(*source, detailed=True):
                stores[source] = store
        except FileError as error:
            log.warning("%s", error)
    return stores


def add_ingredient(builder: c2pa.Builder, number: int, source: Source, store: dict[str, Any]) -> None:
    # Not titled with the file's name, which can tell who is in it.
    ingredient: dict[str, Any] = {"title": "source", "relationship": "inputTo" if number else "parentOf"}
    if manifest := beside(*source):
        builder.add_resource(f"{number}.c2pa", io.BytesIO(manifest))
        ingredient["manifest_data"] = {"format": "application/c2pa", "identifier": f"{number}.c2pa"}
        ingredient |= {name: store[name] for name in ("active_manifest", "validation_results")}
        builder.add_ingredient(ingredient, OPAQUE, io.BytesIO())
    else:
        with source[0].open("rb") as file:
            builder.add_ingredient(ingredient, MEDIA_TYPES[source[1]], file)


def whole_file_hash(file: BinaryIO) -> dict[str, Any]:
    """The library would hold up to 512 MB of the file to work this out."""
    digest = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
    file.seek(0)
    return {"label": "c2pa.hash.data", "data": {"name": "file", "alg": "sha256", "hash": list(digest), "pad": []}}


class Signer:
    """Signs outputs and gives them their names, so that no edit is ever seen without its manifest."""

    def __init__(
        self, alterations: Sequence[str], certificate: Path | None, key: Path | None, *, overwrite: bool = True
    ) -> None:
        self.overwrite = overwrite
        self.key, self.context = load_signer(certificate, key), c2pa.Context.from_dict(SETTINGS)
        self.lock = threading.Lock()  # the library does not promise that threads may share a signer
        self.software = {"name": "mien", "version": version("mien")}
        self.actions = [
            {
                "action": "c2pa.edited",
                "digitalSourceType": ALTERED_BY_MODEL,
                "softwareAgent": self.software,
                "description": each,
            }
            for each in alterations
        ]
        if certificate:
            # C2PA's rules for certificates are applied on signing, which could otherwise be hours away.
            with blame(certificate, "cannot be used for signing", c2pa.C2paError):
                self.sign(io.BytesIO(b"trial"), "", io.BytesIO(), [])

    def manifest(self, redactions: list[str]) -> dict[str, Any]:
        actions = [
            {"action": "c2pa.redacted", "reason": "c2pa.PII.present", "parameters": {"redacted": each}}
            for each in redactions
        ]
        assertion = {"label": "c2pa.actions", "data": {"actions": [*self.actions, *actions]}}
        return {"claim_generator_info": [self.software], "assertions": [assertion], "redactions": redactions or None}

    def sign(self, unsigned: BinaryIO, kind: str, signed: BinaryIO, sources: Sequence[Source]) -> bytes:
        stores = signed_sources(sources)
        redactions = list(dict.fromkeys(address for store in stores.values() for address in private_assertions(store)))
        manifest = self.manifest(redactions)
        if kind not in MEDIA_TYPES:
            manifest["assertions"].append(whole_file_hash(unsigned))
            shutil.copyfileobj(unsigned, signed)
            unsigned, signed = io.BytesIO(b"hashed already"), io.BytesIO()
        with self.lock, c2pa.Builder(manifest, self.context) as builder:
            builder.set_intent(c2pa.C2paBuilderIntent.EDIT)
            for number, (source, store) in enumerate(stores.items()):
                add_ingredient(builder, number, source, store)
            if not stores:
                builder.add_ingredient({"title": "source", "relationship": "parentOf"}, OPAQUE, io.BytesIO())
            if kind not in MEDIA_TYPES:
                builder.set_no_embed()
            return bytes(builder.sign(self.key, MEDIA_TYPES.get(kind, OPAQUE), unsigned, signed))

    def publish(self, unsigned: BinaryIO, kind: str, draft: Path, path: Path, sources: Sequence[Source]) -> None:
        """Copy `unsigned` to `draft` with its manifest, then name it `path`."""
        inputs = [source for source, _ in sources]
        create_private(draft)
        with blame(path, "cannot be written and signed", c2pa.C2paError), draft.open("w+b") as signed:
            manifest = self.sign(unsigned, kind, signed, sources)
        if kind not in MEDIA_TYPES:
            write_whole(sidecar_of(path), manifest, inputs, overwrite=self.overwrite)
        publish(draft, path, inputs, overwrite=self.overwrite)

    def publish_photo(self, photo: Photo, path: Path, quality: int | None, sources: Sequence[Source]) -> None:
        self.publish_content(photo_bytes(photo, path, quality), path, sources)

    def publish_content(self, content: bytes, path: Path, sources: Sequence[Source]) -> None:
        with draft_of(path, [source for source, _ in sources]) as draft:
            self.publish(io.BytesIO(content), PHOTO_SUFFIXES[path.suffix.lower()], draft, path, sources)
