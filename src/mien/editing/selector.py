"""Deciding which edits each face gets. No pixels are seen here, so that a cluster's driver can decide for all."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.card_portraits import identify_portraits
from mien.analysis.face_file import FoundFaces
from mien.analysis.identity import normalise
from mien.core.face import SURE, Face
from mien.editing.edits import Edit
from mien.errors import FileError, NoFaceError

SAME_FACE_MARGIN = 0.05  # two matches so near are one person seen twice, as in a mirror

Watcher = Callable[[FoundFaces], None]


class SeveralPeopleError(FileError):
    """A face that suits anyone has no one person to go on."""


@dataclass
class Match:
    likeness: float  # the track's best so far
    rival: float  # the best of any that was seen at the same time


class Choice(NamedTuple):
    face: Face
    edits: list[int]  # their places in the chain


@dataclass(frozen=True)
class Selection:
    """Whom a command is to change."""

    people: Sequence[Sequence[np.ndarray]] = ((),)  # identities, for each edit; none means everyone
    one_person: bool = False  # whether a file that shows several people is refused
    threshold: float = 0  # the likeness above which two identities are one person's
    sure_only: bool = True  # whether a face whose landmarks are a guess is passed over

    @property
    def needs_identities(self) -> bool:
        return self.one_person or any(self.people)

    @property
    def needs_history(self) -> bool:
        """Whether earlier frames matter: to who someone is, or to the number that an overlay gives their track."""
        return self.needs_identities or not self.sure_only

    @property
    def digest(self) -> str:
        return ascii(([[each.tobytes() for each in people] for people in self.people], self.one_person, self.threshold))


def identify_subject(edit: Edit, analyser: FaceAnalyser) -> list[np.ndarray]:
    """The identity of the person on the model's card, if there is one."""
    if not edit.model.card.subject:
        return []
    if (identity := identify_portraits(edit.model.card.subject, edit.model.origin, analyser)) is None:
        raise FileError(edit.model.origin, "does not show whom it changes; choose with --only or --all")
    return [identity]


def build_selection(
    edits: Sequence[Edit], analyser: FaceAnalyser, only: Sequence[np.ndarray] = (), all_faces: bool = False
) -> Selection:
    people = [[] if all_faces else only or identify_subject(edit, analyser) for edit in edits]
    one_person = not (all_faces or only) and any(edit.suits_anyone for edit in edits)
    if not one_person and not any(people):
        return Selection(people)  # without loading the identity model
    return Selection(people, one_person, analyser.embedder.threshold)


class Selector:
    """Takes the frames of one file, in order. `watch` is told of each."""

    def __init__(self, selection: Selection, name: str, watch: Watcher | None = None) -> None:
        self.selection, self.name, self.watch = selection, name, watch
        # For each person of each edit, the tracks that have been like them.
        self.matches: dict[tuple[int, int], dict[int, Match]] = defaultdict(dict)
        self.identities: dict[int, np.ndarray] = {}  # by track, where there must be only one person
        self.seen = self.chosen = False

    def select(self, found: FoundFaces) -> list[Choice]:
        if self.watch:
            self.watch(found)
        faces = [face for face in found.faces if face.confidence >= SURE or not self.selection.sure_only]
        if self.selection.one_person:
            self.require_one_person(faces)
        choices = [Choice(face, []) for face in faces]
        for edit, people in enumerate(self.selection.people):
            tracks: set[int] = set()
            for number, person in enumerate(people):
                tracks |= self.match_tracks(person, faces, self.matches[edit, number])
            for choice in choices:
                if not people or choice.face.track in tracks:
                    choice.edits.append(edit)
                    self.chosen = True
        self.seen |= bool(choices)
        return choices

    def match_tracks(self, person: np.ndarray, faces: list[Face], matches: dict[int, Match]) -> set[int]:
        """Of faces that are seen at once, only the best match is the person. The others stay look-alikes afterwards."""
        for face in faces:
            if face.identity is not None and (likeness := float(person @ face.identity)) > self.selection.threshold:
                match = matches.setdefault(face.track, Match(likeness, likeness))
                match.likeness = max(match.likeness, likeness)
        present = {face.track: matches[face.track] for face in faces if face.track in matches}
        for match in present.values():
            match.rival = max(match.rival, *(each.likeness for each in present.values()))
        return {track for track, match in present.items() if match.likeness > match.rival - SAME_FACE_MARGIN}

    def require_one_person(self, faces: list[Face]) -> None:
        for face in faces:
            assert face.identity is not None
            stranger = False
            if self.identities and face.track not in self.identities:
                views = list(self.identities.values())
                views.append(normalise(np.sum(views, axis=0)))
                stranger = max(face.identity @ view for view in views) <= self.selection.threshold
            if stranger or len(faces) > 1:
                raise SeveralPeopleError(self.name, "shows several people; choose with --only PHOTO or --all")
            self.identities[face.track] = face.identity

    def explain_no_change(self) -> NoFaceError:
        if self.chosen:
            return NoFaceError(self.name, "shows faces, but too hidden or too far turned to be changed")
        if self.seen:
            return NoFaceError(self.name, "shows faces, but none to change; --only PHOTO or --all chooses others")
        return NoFaceError(self.name, "shows no face")
