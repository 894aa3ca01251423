"""Passing a source's credentials on to its edit, without the pictures, places and file names in them."""

import io
import json
import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import c2pa

from mien.errors import FileError
from mien.media.credentials.history import SUMMARY_LABEL, UNREADABLE, Step, explain, read_history
from mien.media.credentials.store import MEDIA_TYPES, OPAQUE, DamagedStoreError, Store, read_store

log = logging.getLogger(__name__)

TITLE = "source"  # not the file's name, which can tell who is in it
UNREDACTABLE = ("c2pa.actions", "c2pa.hash", "c2pa.ingredient", SUMMARY_LABEL)
# Marks, dates, terms of use and credit. Every other assertion is redacted.
SAFE = (
    *("c2pa.soft-binding", "c2pa.time-stamp", "c2pa.certificate-status", "c2pa.ai-disclosure"),
    *("c2pa.training-mining", "cawg.training-mining", "stds.schema-org.CreativeWork"),
)
ADDRESS = re.compile(r'self#jumbf=[^"]*')  # of a box within the store, whose name may end in .jpeg
FILE_NAME = re.compile(
    r"\w\)?\.(jpe?g|png|gif|webp|avif|hei[cf]|jxl|tiff?|bmp|ps[db]|dng|cr[23]|nef|arw|raf|orf|rw2|pdf|svg"
    r"|mp[34]|m4[av]|mov|mkv|webm|avi|mts|mxf|wav|prproj|aep)\b",
    re.IGNORECASE,
)
PLACE = re.compile(r':GPS|"latitude"|[lL]ocation\w*"')


def is_private(content: Any) -> bool:
    text = ADDRESS.sub("", json.dumps(content, ensure_ascii=False))
    return bool(FILE_NAME.search(text) or PLACE.search(text))


@dataclass(frozen=True)
class Ingredient:
    path: Path
    kind: str
    steps: list[Step]
    store: Store | None = None  # without one, only a summary of `steps` is passed on

    def summarise(self) -> list[Step]:
        return [
            replace(step, edits=["Edited" if is_private(edit) else edit for edit in step.edits], summarised=True)
            for step in self.steps
        ]

    def list_redactions(self) -> list[str]:
        assert self.store
        return [
            f"self#jumbf=/c2pa/{label}/c2pa.assertions/{name}"
            for label, manifest in self.store.report["manifests"].items()
            for name, content in manifest["assertion_store"].items()
            if not name.startswith(UNREDACTABLE) and (not name.startswith(SAFE) or is_private(content))
        ]

    def add_to(self, builder: c2pa.Builder, number: int) -> None:
        assert self.store
        fields: dict[str, Any] = {"title": TITLE, "relationship": "inputTo" if number else "parentOf"}
        if self.store.sidecar:
            builder.add_resource(f"{number}.c2pa", io.BytesIO(self.store.sidecar))
            fields["manifest_data"] = {"format": "application/c2pa", "identifier": f"{number}.c2pa"}
            fields |= {name: self.store.report[name] for name in ("active_manifest", "validation_results")}
            builder.add_ingredient(fields, OPAQUE, io.BytesIO())
        else:
            with self.path.open("rb") as file:
                builder.add_ingredient(fields, MEDIA_TYPES[self.kind], file)


def can_be_redacted(store: Store, path: Path) -> bool:
    """A manifest's title, actions and ingredients cannot be taken out without breaking its signature."""
    for manifest in store.report["manifests"].values():
        assertions = [each for name, each in manifest["assertion_store"].items() if name.startswith(UNREDACTABLE)]
        titles = {part.get("dc:title") for part in (manifest["claim"], *assertions) if isinstance(part, dict)}
        if is_private([*titles, assertions]) or path.stem in titles - {TITLE}:
            return False
    return True


def read_ingredient(path: Path, kind: str) -> Ingredient | None:
    try:
        store = read_store(path, kind)
    except FileError as error:
        log.warning("%s", error)
        return Ingredient(path, kind, [Step(problems=[UNREADABLE])]) if isinstance(error, DamagedStoreError) else None
    if store is None:
        return None
    steps = read_history(store)
    if steps[-1].problems:
        log.warning("%s: %s; the new credentials record that", path, explain(steps[-1].problems[0]))
    return Ingredient(path, kind, steps, store if can_be_redacted(store, path) else None)
