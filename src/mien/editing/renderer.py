"""Changing the chosen faces of frames in place."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.thumbnail import make_thumbnail, measure_change
from mien.core.face import Change, Face, Framing, outline_jaw
from mien.core.geometry import measure_scale, transform
from mien.editing.blend import FEATHER, SWAP_FEATHER, apply_patch, fit_patch
from mien.editing.edits import Edit
from mien.editing.seamless import load_blender
from mien.media.canvas import Canvas
from mien.model_files.store import load_model

TRACKS_PER_BATCH = 8
ALIKE_FITNESS = 0.02

Work = tuple[Canvas, Face, list[int]]  # with the places of the face's edits in the chain


class Renderer(Protocol):
    alterations: list[str]  # for the credentials
    digest: str  # changes with anything that would change the result
    repairs: bool  # if so, compressing the result as hard as its source would undo the work

    def render(self, work: Sequence[Work]) -> bool:
        """Paint each face on its canvas, and say whether any was changed."""


@dataclass(eq=False)
class FaceCrop:
    """One face in one frame, on its way through edits that share a framing."""

    canvas: Canvas
    face: Face
    edits: dict[Edit, float]  # with how fit each is for this face, from 0 to 1
    framing: Framing
    change: Change | None = None
    bare_face: np.ndarray | None = None  # (size, size) float32, from 0 to 1

    def __post_init__(self) -> None:
        self.matrix = self.framing.matrix(self.face.landmarks)  # (3, 3), from the picture to the crop
        self.pixels = self.canvas.crop(self.matrix, (self.framing.size,) * 2, sharp=True)  # uint8 RGB, unedited

    @cached_property
    def thumbnail(self) -> np.ndarray:
        return make_thumbnail(self.pixels)

    def stands_for(self, other: "FaceCrop") -> bool:
        """Whether its change also suits `other`: the same face in a nearby frame, where it has all but stayed still."""
        return (
            self.face.track == other.face.track
            and self.canvas is not other.canvas
            and self.edits.keys() == other.edits.keys()
            and all(abs(fitness - other.edits[edit]) < ALIKE_FITNESS for edit, fitness in self.edits.items())
            and measure_change(self.thumbnail, other.thumbnail) <= min(edit.tolerance for edit in self.edits)
        )


def choose_stand_ins(crops: list[FaceCrop]) -> dict[FaceCrop, FaceCrop]:
    """For each, the one whose change it takes, so that as few as possible go through the models."""
    stand_ins: dict[FaceCrop, FaceCrop] = {}
    groups = {crop: [other for other in crops if other is crop or crop.stands_for(other)] for crop in crops}
    for crop in sorted(crops, key=lambda crop: -len(groups[crop])):
        if crop not in stand_ins:
            for other in groups[crop]:
                stand_ins.setdefault(other, crop)
    return stand_ins


class EditRenderer:
    """Runs a chain of edits. Without a `colour`, each gets the matching that suits it."""

    def __init__(
        self, edits: Sequence[Edit], analyser: FaceAnalyser, colour: str | None = None, blend: str = "feather"
    ) -> None:
        self.edits, self.masker, self.colour = edits, analyser.masker, colour
        self.blend = load_blender(blend, analyser.device)
        self.repairs = any(edit.repairs for edit in edits)
        self.alterations = [f"Faces altered by {edit.model.citation}" for edit in edits]
        if blend == "gp-gan":
            self.alterations.append(f"Blended by {load_model('blender', device=analyser.device).citation}")
        strengths = [edit.strength for edit in edits]
        self.digest = ascii((self.alterations, strengths, colour, blend, self.masker.model.digest))

    def render(self, work: Sequence[Work]) -> bool:
        changed, tracks = False, list(dict.fromkeys(face.track for _, face, _ in work))
        rated = [(canvas, face, self.rate_edits(face, places)) for canvas, face, places in work]
        for start in range(0, len(tracks), TRACKS_PER_BATCH):
            batch = [each for each in rated if each[1].track in tracks[start : start + TRACKS_PER_BATCH]]
            for framing, grouped in itertools.groupby(self.edits, lambda edit: edit.framing):
                chain = list(grouped)
                crops = [
                    FaceCrop(canvas, face, edits, framing) for canvas, face, edits in batch if edits.keys() & chain
                ]
                changed |= self.paste_chain(chain, crops)
        return changed

    def rate_edits(self, face: Face, places: list[int]) -> dict[Edit, float]:
        edits = (self.edits[place] for place in places)
        return {edit: fitness for edit in edits if (fitness := edit.fitness(face))}

    def paste_chain(self, chain: list[Edit], crops: list[FaceCrop]) -> bool:
        stand_ins = choose_stand_ins(crops)
        for edit in chain:
            if own := [crop for crop in crops if stand_ins[crop] is crop and edit in crop.edits]:
                self.apply_edit(edit, own)
        layers = {crop: crop.canvas.prepare_layers(crop.change, crop.matrix) for crop in crops if crop.change}
        for crop in crops:
            if stand_ins[crop] in layers:
                crop.canvas.apply_layers(layers[stand_ins[crop]], crop.matrix)
        return bool(layers)

    def apply_edit(self, edit: Edit, crops: list[FaceCrop]) -> None:
        befores = [crop.change.rounded if crop.change else crop.pixels for crop in crops]
        points = np.stack([transform(crop.matrix, outline_jaw(crop.face.landmarks)) for crop in crops])
        feather = SWAP_FEATHER if edit.model.card.task == "swap" else FEATHER
        colour = self.colour or ("light" if edit.redraws else "none")
        for crop, before, patch in zip(crops, befores, edit(np.stack(befores), points), strict=True):
            if not edit.repairs and crop.bare_face is None:
                crop.bare_face = self.masker(crop.canvas, crop.face.landmarks, edit.framing)
            if (scale := measure_scale(crop.matrix)) >= 1:
                patch = replace(patch, fine=None)
            bare_face = None if edit.repairs else crop.bare_face
            # An enlarged crop is soft for that reason alone, and pasting shrinks the patch as much.
            patch = fit_patch(patch, before, bare_face, colour, soften=edit.redraws and scale < 1.2, feather=feather)
            if patch.alpha.any():
                patch, strength = self.blend(patch, before), edit.strength * crop.edits[edit]
                crop.change = apply_patch(crop.change or before, patch, strength, grain=edit.redraws)
