"""Content Credentials: the signed C2PA manifest that says a picture was altered, and by which models."""

import hashlib
import io
import shutil
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import c2pa

from mien.core.files import create_private, draft_of, publish, write_whole
from mien.errors import FileError, OutputExistsError, blame
from mien.media.credentials.history import write_summary
from mien.media.credentials.ingredients import TITLE, Ingredient, read_ingredient
from mien.media.credentials.keys import load_signer
from mien.media.credentials.store import MEDIA_TYPES, OPAQUE, SETTINGS, name_sidecars, signs_sibling
from mien.media.photo.jpeg import allow_for_manifest
from mien.media.photo.metadata import ALTERED_BY_MODEL
from mien.media.photo.reader import Photo
from mien.media.photo.writer import PHOTO_SUFFIXES, serialise_photo

Source = tuple[Path, str]  # an input, and its kind


def hash_whole_file(file: BinaryIO) -> dict[str, Any]:
    """The library would hold up to 512 MB of the file to work this out."""
    digest = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
    file.seek(0)
    return {"label": "c2pa.hash.data", "data": {"name": "file", "alg": "sha256", "hash": list(digest), "pad": []}}


def check_room_to_sign(draft: Path, path: Path, size: int) -> None:
    """The library hides the system's errors. It works on copies in the temporary folder, which are gone by now."""
    with tempfile.TemporaryFile(dir=draft.parent) as trial:
        trial.seek(size)
        trial.write(bytes(2**22))  # more than any manifest, so that a full disk or a size limit shows itself
    if shutil.disk_usage(temporary := tempfile.gettempdir()).free < 2 * size:
        raise FileError(path, f"cannot be signed (no space left in the temporary folder, {temporary})")


class Signer:
    """Signs outputs and gives them their names, so that no edit is ever seen without its manifest."""

    def __init__(
        self, alterations: Sequence[str], certificate: Path | None, key: Path | None, *, overwrite: bool = False
    ) -> None:
        self.overwrite = overwrite
        self.key, self.context = load_signer(certificate, key), c2pa.Context.from_dict(SETTINGS)
        self.lock = threading.Lock()  # the library does not promise that threads may share a signer
        self.software = {"name": "mien", "version": version("mien")}
        edit = {"action": "c2pa.edited", "digitalSourceType": ALTERED_BY_MODEL, "softwareAgent": self.software}
        self.actions = [{**edit, "description": each} for each in alterations]
        if certificate:
            # C2PA's rules for certificates are applied on signing, which could otherwise be hours away.
            with blame(certificate, "cannot be used for signing", c2pa.C2paError):
                self.sign(io.BytesIO(b"trial"), "", io.BytesIO(), [])

    def build_manifest(self, ingredients: list[Ingredient]) -> dict[str, Any]:
        redactions = sorted({address for each in ingredients if each.store for address in each.list_redactions()})
        actions = [
            {"action": "c2pa.redacted", "reason": "c2pa.PII.present", "parameters": {"redacted": each}}
            for each in redactions
        ]
        assertions = [{"label": "c2pa.actions", "data": {"actions": [*self.actions, *actions]}}]
        if steps := [step for each in ingredients if not each.store for step in each.summarise()]:
            assertions.append(write_summary(steps))
        return {"claim_generator_info": [self.software], "assertions": assertions, "redactions": redactions or None}

    def sign_with(self, unsigned: BinaryIO, kind: str, signed: BinaryIO, ingredients: list[Ingredient]) -> bytes:
        manifest, kept = self.build_manifest(ingredients), [each for each in ingredients if each.store]
        unsigned.seek(0)
        signed.truncate(signed.seek(0))
        if kind not in MEDIA_TYPES:
            manifest["assertions"].append(hash_whole_file(unsigned))
            shutil.copyfileobj(unsigned, signed)
            unsigned, signed = io.BytesIO(b"hashed already"), io.BytesIO()
        with self.lock, c2pa.Builder(manifest, self.context) as builder:
            builder.set_intent(c2pa.C2paBuilderIntent.EDIT)
            for number, ingredient in enumerate(kept):
                ingredient.add_to(builder, number)
            if not kept:
                builder.add_ingredient({"title": TITLE, "relationship": "parentOf"}, OPAQUE, io.BytesIO())
            if kind not in MEDIA_TYPES:
                builder.set_no_embed()
            return bytes(builder.sign(self.key, MEDIA_TYPES.get(kind, OPAQUE), unsigned, signed))

    def sign(self, unsigned: BinaryIO, kind: str, signed: BinaryIO, sources: Sequence[Source]) -> bytes:
        ingredients = [found for source in dict.fromkeys(sources) if (found := read_ingredient(*source))]
        if any(each.store for each in ingredients):
            with suppress(c2pa.C2paError):  # the library refuses to carry some broken manifests
                return self.sign_with(unsigned, kind, signed, ingredients)
        return self.sign_with(unsigned, kind, signed, [replace(each, store=None) for each in ingredients])

    def publish(self, unsigned: BinaryIO, kind: str, draft: Path, path: Path, sources: Sequence[Source]) -> None:
        """Copy `unsigned` to `draft` with its manifest, then name it `path`."""
        inputs = [source for source, _ in sources]
        with blame(path, "cannot be written"):
            create_private(draft)
            with blame(path, "cannot be written and signed", c2pa.C2paError), draft.open("w+b") as signed:
                try:
                    manifest = self.sign(unsigned, kind, signed, sources)
                except c2pa.C2paError:
                    check_room_to_sign(draft, path, unsigned.seek(0, io.SEEK_END))
                    raise
            if kind in MEDIA_TYPES:
                publish(draft, path, inputs, overwrite=self.overwrite)
            else:
                self.publish_with_sidecar(draft, path, manifest, inputs)

    def publish_with_sidecar(self, draft: Path, path: Path, manifest: bytes, inputs: list[Path]) -> None:
        if path.exists():
            if not self.overwrite:
                raise OutputExistsError(path)
            inputs = [*inputs, path]
        standard, own = name_sidecars(path)
        replaceable = self.overwrite and standard.is_file() and not signs_sibling(standard, path)
        try:
            write_whole(sidecar := standard, manifest, inputs, overwrite=replaceable)
        except OutputExistsError:
            write_whole(sidecar := own, manifest, inputs, overwrite=self.overwrite)
        try:
            publish(draft, path, inputs, overwrite=self.overwrite)
        except OutputExistsError:
            sidecar.unlink()
            raise
        if self.overwrite and sidecar != own:
            own.unlink(missing_ok=True)  # it signed the file that was replaced

    def publish_photo(self, photo: Photo, path: Path, quality: int | None, sources: Sequence[Source]) -> None:
        self.publish_content(serialise_photo(photo, path, quality), path, sources)

    def publish_content(self, content: bytes, path: Path, sources: Sequence[Source]) -> None:
        def measure_signed() -> int:
            with blame(path, "cannot be signed", c2pa.C2paError):
                self.sign(io.BytesIO(content), "JPEG", signed := io.BytesIO(), sources)
            return len(signed.getvalue())

        content = allow_for_manifest(content, measure_signed)
        with draft_of(path, [source for source, _ in sources]) as draft:
            self.publish(io.BytesIO(content), PHOTO_SUFFIXES[path.suffix.lower()], draft, path, sources)
