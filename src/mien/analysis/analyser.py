"""The analysis models together, and the faces that they find in one picture."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mien.analysis.box_points import BOX_ARCH, BoxLandmarker
from mien.analysis.detect import Detector
from mien.analysis.hog import Hog
from mien.analysis.identity import Embedder
from mien.analysis.landmarks import Landmarker, Square
from mien.analysis.mask import Masker
from mien.analysis.mtcnn import Cascade
from mien.core.face import Face, fit_box
from mien.core.settings import ModelName
from mien.errors import blame
from mien.media.canvas import Canvas
from mien.model_files.session import Model
from mien.model_files.store import load_model

ARCHITECTURES: dict[str, type[Detector | Cascade]] = {"": Detector, "mtcnn": Cascade}


def choose_search_side(canvas: Canvas) -> int:
    """The length at which to search a photo. Larger photos hold smaller faces, but the cost must not keep pace."""
    return round(20 * max(canvas.size_wh) ** 0.5)


@dataclass
class FaceAnalyser:
    """Each model is loaded when it is first needed."""

    detector_name: ModelName = "detector"
    landmarker_name: ModelName = "landmarks"
    device: str = "auto"

    @cached_property
    def detector(self) -> Detector | Cascade | Hog:
        if self.detector_name == "hog":
            return Hog()
        model = load_model(self.detector_name, "detector", device=self.device)
        with blame(model.origin, "has a card without a detector's settings", KeyError):
            return ARCHITECTURES[model.card.arch](model)

    @cached_property
    def landmark_model(self) -> Model:
        return load_model(self.landmarker_name, "landmarks", device=self.device)

    @cached_property
    def landmarker(self) -> Landmarker:
        """Following and framing faces takes 68 points and a confidence, which a box landmarker does not give."""
        with blame(self.landmark_model.origin, "has a card without a landmarker's settings", KeyError):
            return Landmarker(
                load_model("landmarks", device=self.device) if self.box_landmarker else self.landmark_model
            )

    @cached_property
    def box_landmarker(self) -> BoxLandmarker | None:
        return BoxLandmarker(self.landmark_model) if self.landmark_model.card.arch == BOX_ARCH else None

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(load_model("identity", device=self.device))

    @cached_property
    def masker(self) -> Masker:
        return Masker(load_model("mask", device=self.device))

    def faces(self, canvas: Canvas) -> list[Face]:
        """Largest first."""
        detections = sorted(self.detector(canvas, choose_search_side(canvas)), key=lambda each: -each.sides.prod())
        fits = self.landmarker.refine(canvas, [Square.within(each) for each in detections])
        return [
            Face(detection.box, detection.score, fit.points, track, fit.confidence)
            for track, (detection, fit) in enumerate(zip(detections, fits, strict=True))
        ]

    def report(self, canvas: Canvas, faces: list[Face]) -> list[Face]:
        """With boxes that lie inside the picture, and the points of the landmarker that was asked for."""
        furthest = np.tile(canvas.size_wh, 2) - 1
        faces = [replace(face, box=face.box.clip(0, furthest)) for face in faces]
        if place := self.box_landmarker:
            return [replace(face, landmarks=place(canvas, fit_box(face.landmarks))) for face in faces]
        return faces

    def identify(self, canvas: Canvas, face: Face) -> Face:
        return face if face.identity is not None else replace(face, identity=self.embedder(canvas, face.landmarks))
