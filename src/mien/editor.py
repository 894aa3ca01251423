"""Changing the chosen faces of frames in place."""

import base64
import hashlib
import io
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import cv2
import numpy as np
from PIL import Image

from mien.analysis.finder import Finder
from mien.analysis.identity import unit
from mien.compose.blend import as_soft_as, changed, confined
from mien.compose.colour import COLOUR_MATCHERS
from mien.compose.seamless import blender_named
from mien.edits import Edit
from mien.errors import FileError, blame
from mien.face import SURE, Change, Face, Framing
from mien.geometry import scale_of
from mien.media.canvas import Canvas
from mien.media.photo import DECODING_ERRORS
from mien.settings import EditSettings

BATCH = 8
LOOK_ALIKE_MARGIN = 0.2
MOST_PORTRAITS, LARGEST_PORTRAIT = 16, 512

Work = tuple[Canvas, Face, list[Edit]]
Memory = dict[tuple[Edit, int], dict[int, bool]]  # for each person of each edit, whether each track of a file is theirs


class Painter(Protocol):
    """What the pipeline does to faces."""

    digest: str  # changes with anything that would change the result
    repairs: bool  # if so, compressing the result as hard as its source would undo the work

    def choose(self, canvas: Canvas, faces: list[Face], memory: Memory) -> list[Work]: ...

    def apply(self, work: Sequence[Work]) -> bool: ...


@dataclass(eq=False)
class Sitter:
    """One face in one frame, on its way through edits that share a framing."""

    canvas: Canvas
    face: Face
    edits: list[Edit]
    matrix: np.ndarray
    state: Change | np.ndarray  # the bare crop, until an edit has changed it
    visible: np.ndarray | None = None

    @property
    def current(self) -> np.ndarray:
        state = self.state
        return state if isinstance(state, np.ndarray) else cv2.convertScaleAbs(state.pixels.clip(0))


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
        self.blend, self.repairs = blender_named(settings.blend), any(edit.manner.repairs for edit in edits)
        facts = [(edit.model.digest, edit.strength, [each.tobytes() for each in self.people[edit]]) for edit in edits]
        self.digest = hashlib.sha256(ascii((facts, finder.masker.model.digest)).encode()).hexdigest()

    def tracks_of(self, person: np.ndarray, faces: list[Face], verdicts: dict[int, bool]) -> set[int]:
        """A track that has matched stays matched, unless it is seen beside a far better match. That is a look-alike."""
        likeness = {face.track: float(person @ face.identity) for face in faces if face.identity is not None}
        for track, value in likeness.items():
            if value > self.finder.embedder.threshold:
                verdicts.setdefault(track, True)
            if verdicts.get(track) and value < max(likeness.values()) - LOOK_ALIKE_MARGIN:
                verdicts[track] = False
        return {track for track in likeness if verdicts.get(track)}

    def choose(self, canvas: Canvas, faces: list[Face], memory: Memory) -> list[Work]:
        faces = [face for face in faces if face.confidence >= SURE]
        if any(self.people.values()):
            faces = [self.finder.identified(canvas, face) for face in faces]
        chosen = {edit: set() if people else {face.track for face in faces} for edit, people in self.people.items()}
        for edit, people in self.people.items():
            for number, person in enumerate(people):
                chosen[edit] |= self.tracks_of(person, faces, memory.setdefault((edit, number), {}))
        return [(canvas, face, [edit for edit in self.edits if face.track in chosen[edit]]) for face in faces]

    def apply(self, work: Sequence[Work]) -> bool:
        """Edit each face, and say whether any was."""
        edited = False
        for start in range(0, len(work), BATCH):
            for framing, grouped in itertools.groupby(self.edits, lambda edit: edit.framing):
                run = list(grouped)
                sitters = [self.seat(framing, *each) for each in work[start : start + BATCH] if set(each[2]) & set(run)]
                for edit in run:
                    self.paint(edit, [sitter for sitter in sitters if edit in sitter.edits])
                for sitter in sitters:
                    if isinstance(sitter.state, Change):
                        sitter.canvas.paste(sitter.state, sitter.matrix)
                        edited = True
        return edited

    def seat(self, framing: Framing, canvas: Canvas, face: Face, edits: list[Edit]) -> Sitter:
        matrix = framing.matrix(face.landmarks)
        return Sitter(canvas, face, edits, matrix, canvas.crop(matrix, (framing.size, framing.size), sharp=True))

    def paint(self, edit: Edit, sitters: list[Sitter]) -> None:
        crops = [sitter.current for sitter in sitters]
        for sitter, crop, patch in zip(sitters, crops, edit(np.stack(crops)) if crops else [], strict=True):
            if edit.manner.bare_face_only and sitter.visible is None:
                sitter.visible = self.finder.masker(sitter.canvas, sitter.face.landmarks, edit.framing)
            patch = confined(patch, sitter.visible if edit.manner.bare_face_only else None)
            if not (fitness := edit.fitness(sitter.face)) or not patch.alpha.any():
                continue
            redrawn = patch.detail is None  # and so without the photo's own light, focus and grain
            # An enlarged crop is soft for that reason alone, and pasting shrinks the patch as much.
            if redrawn and scale_of(sitter.matrix) < 1.2:
                patch = as_soft_as(patch, crop)
            colour = self.settings.color or ("light" if redrawn else "none")
            pixels = COLOUR_MATCHERS[colour](patch, crop).clip(0, 255)
            patch = self.blend(replace(patch, pixels=pixels), crop)
            sitter.state = changed(sitter.state, patch, edit.strength * fitness)
            if redrawn:
                sitter.state = replace(sitter.state, grain=True)
