"""Changing the chosen faces of frames in place."""

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.card_portraits import identity_in
from mien.analysis.identity import unit
from mien.analysis.thumbnail import greatest_change, make_thumbnail
from mien.core.face import SURE, Change, Face, Framing
from mien.core.geometry import scale_of, transform
from mien.core.settings import EditSettings
from mien.editing.blend import FEATHER, SWAP_FEATHER, apply_patch, fit_patch
from mien.editing.edits import Edit
from mien.editing.seamless import load_blender
from mien.errors import FileError
from mien.media.canvas import Canvas

BATCH = 8  # tracks
ALIKE_FITNESS = 0.02
LOOK_ALIKE_MARGIN = 0.2

Work = tuple[Canvas, Face, list[Edit]]


class SeveralPeopleError(Exception):
    """A face that suits anyone has no one person to go on."""


@dataclass
class Memory:
    """What the earlier frames of one file showed."""

    # For each person of each edit, whether each track is theirs.
    verdicts: dict[tuple[Edit, int], dict[int, bool]] = field(default_factory=dict)
    identities: dict[int, np.ndarray] = field(default_factory=dict)  # by track, where there must be only one person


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
    edits: dict[Edit, float]  # with how fit each is for this face
    matrix: np.ndarray
    crop: np.ndarray
    change: Change | None = None
    visible: np.ndarray | None = None

    @property
    def current(self) -> np.ndarray:
        return self.crop if self.change is None else self.change.rounded

    @cached_property
    def thumbnail(self) -> np.ndarray:
        return make_thumbnail(self.crop)

    def stands_for(self, other: "Sitter") -> bool:
        """Whether its change also suits `other`: the same face in a nearby frame, where it has all but stayed still."""
        return (
            self.face.track == other.face.track
            and self.canvas is not other.canvas
            and self.edits.keys() == other.edits.keys()
            and all(abs(fitness - other.edits[edit]) < ALIKE_FITNESS for edit, fitness in self.edits.items())
            and greatest_change(self.thumbnail, other.thumbnail) <= min(edit.tolerance for edit in self.edits)
        )


def with_stand_ins(sitters: list[Sitter]) -> dict[Sitter, Sitter]:
    """For each, the one whose change it takes, so that as few as possible go through the models."""
    chosen: dict[Sitter, Sitter] = {}
    circles = {each: [other for other in sitters if other is each or each.stands_for(other)] for each in sitters}
    for each in sorted(sitters, key=lambda each: -len(circles[each])):
        if each not in chosen:
            chosen = dict.fromkeys(circles[each], each) | chosen
    return chosen


def subject_of(edit: Edit, analyser: FaceAnalyser) -> list[np.ndarray]:
    """The identity of the person on the model's card, if there is one."""
    if not edit.model.card.subject:
        return []
    if (identity := identity_in(edit.model.card.subject, edit.model.origin, analyser)) is None:
        raise FileError(edit.model.origin, "does not show whom it changes; choose with --only or --all")
    return [identity]


class Editor:
    def __init__(
        self, edits: Sequence[Edit], analyser: FaceAnalyser, settings: EditSettings, only: list[np.ndarray]
    ) -> None:
        self.edits, self.analyser, self.settings = edits, analyser, settings
        # No people means everyone.
        self.people = {edit: [] if settings.all_faces else only or subject_of(edit, analyser) for edit in edits}
        self.blend = load_blender(settings.blend, analyser.device)
        self.repairs = any(edit.manner.repairs for edit in edits)
        self.needs_one_person = not (settings.all_faces or only) and any(edit.suits_anyone for edit in edits)
        facts = [(edit.model.digest, edit.strength, [each.tobytes() for each in self.people[edit]]) for edit in edits]
        self.digest = hashlib.sha256(ascii((facts, analyser.masker.model.digest)).encode()).hexdigest()

    def tracks_of(self, person: np.ndarray, faces: list[Face], verdicts: dict[int, bool]) -> set[int]:
        """A track that has matched stays matched, unless it is seen beside a far better match. That is a look-alike."""
        likeness = {face.track: float(person @ face.identity) for face in faces if face.identity is not None}
        for track, value in likeness.items():
            if value > self.analyser.embedder.threshold:
                verdicts.setdefault(track, True)
            if verdicts.get(track) and value < max(likeness.values()) - LOOK_ALIKE_MARGIN:
                verdicts[track] = False
        return {track for track in likeness if verdicts.get(track)}

    def require_one_person(self, faces: list[Face], known: dict[int, np.ndarray]) -> None:
        if len(faces) > 1:
            raise SeveralPeopleError
        for face in faces:
            assert face.identity is not None
            if known and face.track not in known:
                views = (*known.values(), unit(np.sum(list(known.values()), axis=0)))
                if not any(self.analyser.embedder.same_person(face.identity, view) for view in views):
                    raise SeveralPeopleError
            known[face.track] = face.identity

    def choose(self, canvas: Canvas, faces: list[Face], memory: Memory) -> list[Work]:
        faces = [face for face in faces if face.confidence >= SURE]
        if self.needs_one_person or any(self.people.values()):
            faces = [self.analyser.identified(canvas, face) for face in faces]
        if self.needs_one_person:
            self.require_one_person(faces, memory.identities)
        chosen = {edit: set() if people else {face.track for face in faces} for edit, people in self.people.items()}
        for edit, people in self.people.items():
            for number, person in enumerate(people):
                chosen[edit] |= self.tracks_of(person, faces, memory.verdicts.setdefault((edit, number), {}))
        return [(canvas, face, [edit for edit in self.edits if face.track in chosen[edit]]) for face in faces]

    def apply(self, work: Sequence[Work]) -> bool:
        """Edit each face, and say whether any was."""
        edited, tracks = False, list(dict.fromkeys(face.track for _, face, _ in work))
        fit = [
            (canvas, face, {edit: fitness for edit in edits if (fitness := edit.fitness(face))})
            for canvas, face, edits in work
        ]
        for start in range(0, len(tracks), BATCH):
            batch = [each for each in fit if each[1].track in tracks[start : start + BATCH]]
            for framing, grouped in itertools.groupby(self.edits, lambda edit: edit.framing):
                run = list(grouped)
                sitters = [self.seat(framing, *each) for each in batch if set(each[2]) & set(run)]
                stand_ins = with_stand_ins(sitters)
                for edit in run:
                    self.paint(edit, [each for each in sitters if stand_ins[each] is each and edit in each.edits])
                coats = {each: each.canvas.coats(each.change, each.matrix) for each in sitters if each.change}
                for sitter in sitters:
                    if stand_ins[sitter] in coats:
                        sitter.canvas.lay(coats[stand_ins[sitter]], sitter.matrix)
                edited |= bool(coats)
        return edited

    def seat(self, framing: Framing, canvas: Canvas, face: Face, edits: dict[Edit, float]) -> Sitter:
        matrix = framing.matrix(face.landmarks)
        return Sitter(canvas, face, edits, matrix, canvas.crop(matrix, (framing.size, framing.size), sharp=True))

    def paint(self, edit: Edit, sitters: list[Sitter]) -> None:
        if not sitters:
            return
        crops = [sitter.current for sitter in sitters]
        points = np.stack([transform(sitter.matrix, sitter.face.landmarks) for sitter in sitters])
        feather = SWAP_FEATHER if edit.model.card.task == "swap" else FEATHER
        colour = self.settings.color or ("light" if edit.redraws else "none")
        for sitter, crop, patch in zip(sitters, crops, edit(np.stack(crops), points), strict=True):
            if edit.manner.bare_face_only and sitter.visible is None:
                sitter.visible = self.analyser.masker(sitter.canvas, sitter.face.landmarks, edit.framing)
            if (scale := scale_of(sitter.matrix)) >= 1:
                patch = replace(patch, fine=None)
            bare_face = sitter.visible if edit.manner.bare_face_only else None
            # An enlarged crop is soft for that reason alone, and pasting shrinks the patch as much.
            patch = fit_patch(patch, crop, bare_face, colour, soften=edit.redraws and scale < 1.2, feather=feather)
            if not patch.alpha.any():
                continue
            strength = edit.strength * sitter.edits[edit]
            sitter.change = apply_patch(sitter.change or crop, self.blend(patch, crop), strength, grain=edit.redraws)
