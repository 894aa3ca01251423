"""Aligned faces of many people, packed so that they are found only once and can be taken to a faster machine."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import cv2
import numpy as np

from mien.analysis.analyser import FaceAnalyser
from mien.core.face import Framing, outline_jaw
from mien.core.files import whole_file
from mien.core.geometry import transform, warp
from mien.core.settings import Progress
from mien.core.system import core_count
from mien.core.threads import map_in_order
from mien.datasets.photos import read_people_faces
from mien.errors import FileError, blame
from mien.media.canvas import Canvas

GALLERY_NAME, GALLERY_FORMAT = "faces.npz", 1
MASK_SIDE, QUALITY = 64, 82
LEAST_BARE = 0.3  # of the crop


class Gallery(NamedTuple):
    crops: np.ndarray  # (N, size, size, 3) uint8 RGB
    masks: np.ndarray  # (N, 64, 64) bool
    points: np.ndarray  # (N, 68, 2), in the crop
    people: np.ndarray  # (N,), rising


def pack_face(analyser: FaceAnalyser, framing: Framing, image: np.ndarray, landmarks: np.ndarray) -> tuple | None:
    mask = analyser.masker(Canvas.of(image), landmarks, Framing(MASK_SIDE, framing.anchors)) > 0.5
    if mask.mean() < LEAST_BARE:
        return None
    matrix = framing.matrix(landmarks)
    crop = warp(image, matrix, (framing.size, framing.size), sharp=True)
    webp = cv2.imencode(".webp", crop[..., ::-1], [cv2.IMWRITE_WEBP_QUALITY, QUALITY])[1]
    return webp, mask, transform(matrix, outline_jaw(landmarks)).astype(np.float16)


def write_gallery(sources: Sequence[Path], path: Path, framing: Framing, progress: Progress) -> None:
    if not (faces := read_people_faces(sources, partial(pack_face, FaceAnalyser(), framing), progress)):
        raise FileError(sources[0], "holds no photo that shows a face")
    webps, masks, points, labels = zip(*((*face, person) for person, face in faces), strict=True)
    arrays: dict[str, Any] = {"webp": np.concatenate(webps), "ends": np.cumsum([len(each) for each in webps])}
    with whole_file(path, sources, overwrite=True) as draft, draft.open("wb") as file:
        np.savez_compressed(file, format=GALLERY_FORMAT, masks=masks, points=points, people=labels, **arrays)


def read_gallery(path: Path) -> Gallery:
    with blame(path, "is not a whole file of packed faces", KeyError, ValueError, BadZipFile), np.load(path) as file:
        if file["format"] > GALLERY_FORMAT:
            raise FileError(path, "was written by a newer mien; upgrade to use it")
        webps = np.split(file["webp"], file["ends"][:-1])
        crops = map_in_order(lambda webp: cv2.imdecode(webp, cv2.IMREAD_COLOR_RGB), webps, core_count(), 256)
        return Gallery(np.array(list(crops)), file["masks"], file["points"].astype(np.float32), file["people"])
