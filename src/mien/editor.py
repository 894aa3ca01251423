"""Changing the chosen faces of frames in place."""

import base64
import hashlib
import io
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from PIL import Image

from mien.analysis.finder import Finder
from mien.analysis.identity import unit
from mien.compose.blend import feathered, over, stacked
from mien.compose.colour import COLOUR_MATCHERS
from mien.edits import Edit
from mien.errors import FileError, blame
from mien.face import SURE, Face, Framing, Patch
from mien.media.canvas import Canvas
from mien.media.photo import DECODING_ERRORS
from mien.settings import EditSettings

BATCH = 8
MOST_PORTRAITS, LARGEST_PORTRAIT = 16, 512

Work = tuple[Canvas, Face, list[Edit]]


class Painter(Protocol):
    """What the pipeline does to faces."""

    digest: str  # changes with anything that would change the result

    def choose(self, canvas: Canvas, face: Face, chosen: set[tuple[Edit, int]]) -> list[Edit]: ...

    def apply(self, work: Sequence[Work]) -> bool: ...


@dataclass(eq=False)
class Sitter:
    """One face in one frame, on its way through edits that share a framing."""

    canvas: Canvas
    edits: list[Edit]
    matrix: np.ndarray
    crop: np.ndarray
    visible: np.ndarray
    patch: Patch | None = None

    @property
    def current(self) -> np.ndarray:
        return self.crop if self.patch is None else over(self.patch, self.crop).clip(0, 255).astype(np.uint8)


def subject_of(edit: Edit, finder: Finder) -> list[np.ndarray]:
    """The identity of the person on the model's card, if there is one."""
    identities = []
    for portrait in edit.model.card.subject[:MOST_PORTRAITS]:
        with blame(edit.model.origin, "has a damaged card", Image.DecompressionBombError, *DECODING_ERRORS):
            image = Image.open(io.BytesIO(base64.b64decode(portrait)), formats=["JPEG"])
            if max(image.size) > LARGEST_PORTRAIT:
                raise ValueError("a portrait is too large")
            canvas = Canvas.of(np.array(image.convert("RGB")))
        identities += [finder.embedder(canvas, face.landmarks) for face in finder.faces(canvas)[:1]]
    if edit.model.card.subject and not identities:
        raise FileError(edit.model.origin, "does not show whom it changes; choose with --only or --all")
    return [unit(np.sum(identities, axis=0))] if identities else []


class Editor:
    def __init__(self, edits: Sequence[Edit], finder: Finder, settings: EditSettings, only: list[np.ndarray]) -> None:
        self.edits, self.finder, self.settings = edits, finder, settings
        # No people means everyone.
        self.people = {edit: [] if settings.all_faces else only or subject_of(edit, finder) for edit in edits}
        facts = [(edit.model.digest, [person.tobytes() for person in self.people[edit]]) for edit in edits]
        self.digest = hashlib.sha256(ascii((facts, finder.masker.model.digest)).encode()).hexdigest()

    def wants(self, edit: Edit, canvas: Canvas, face: Face) -> bool:
        if not self.people[edit]:
            return True
        identity = self.finder.identified(canvas, face).identity
        assert identity is not None
        return any(self.finder.embedder.same_person(identity, person) for person in self.people[edit])

    def choose(self, canvas: Canvas, face: Face, chosen: set[tuple[Edit, int]]) -> list[Edit]:
        """The edits for this face. `chosen` remembers tracks, so that an edit never lets go of one."""
        if face.confidence < SURE:
            return []
        chosen.update(
            (edit, face.track)
            for edit in self.edits
            if (edit, face.track) not in chosen and self.wants(edit, canvas, face)
        )
        return [edit for edit in self.edits if (edit, face.track) in chosen]

    def apply(self, work: Sequence[Work]) -> bool:
        """Edit each face, and say whether any changed."""
        changed = False
        for start in range(0, len(work), BATCH):
            for framing, grouped in itertools.groupby(self.edits, lambda edit: edit.framing):
                run = list(grouped)
                sitters = [self.seat(framing, *each) for each in work[start : start + BATCH] if set(each[2]) & set(run)]
                for edit in run:
                    self.paint(edit, [sitter for sitter in sitters if edit in sitter.edits])
                for sitter in sitters:
                    if sitter.patch and sitter.patch.alpha.any():
                        sitter.canvas.paste(sitter.patch, sitter.matrix)
                        changed = True
        return changed

    def seat(self, framing: Framing, canvas: Canvas, face: Face, edits: list[Edit]) -> Sitter:
        matrix = framing.matrix(face.landmarks)
        crop = canvas.crop(matrix, (framing.size, framing.size))
        return Sitter(canvas, edits, matrix, crop, self.finder.masker(canvas, face.landmarks, framing))

    def paint(self, edit: Edit, sitters: list[Sitter]) -> None:
        crops = [sitter.current for sitter in sitters]
        for sitter, crop, patch in zip(sitters, crops, edit(np.stack(crops)) if crops else [], strict=True):
            alpha = feathered(patch.alpha * sitter.visible)
            pixels = COLOUR_MATCHERS[self.settings.color](Patch(patch.pixels, alpha), crop).clip(0, 255)
            sitter.patch = stacked(Patch(pixels, alpha * np.float32(self.settings.strength)), sitter.patch)
