import numpy as np

from mien.analysis.face_file import FoundFaces
from mien.core.face import Face
from mien.editing.selector import Selection, Selector


def choose(*frames):
    """Each frame maps its tracks to their likeness to the person. Gives the tracks that are changed in each."""
    selector, chosen = Selector(Selection([[np.array([1.0, 0])]], threshold=0.5), "clip"), []
    for frame in frames:
        faces = [Face(np.zeros(4), 1, np.zeros((68, 2)), track, 1, np.array([x, 0])) for track, x in frame.items()]
        chosen.append([face.track for face, edits in selector.select(FoundFaces("clip", 0, 0, faces)) if edits])
    return chosen


def test_a_look_alike_is_left_alone_beside_the_person_and_after():
    assert choose({0: 0.8, 1: 0.7, 2: 0.1}, {1: 0.7}, {0: 0.45}) == [[0], [], [0]]


def test_a_better_view_takes_the_edit_back_from_a_look_alike():
    assert choose({0: 0.52, 1: 0.6}, {0: 0.8, 1: 0.6}) == [[1], [0]]


def test_a_mirror_image_is_changed_too():
    assert choose({0: 0.8, 1: 0.78}) == [[0, 1]]
