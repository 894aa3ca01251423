"""Printing the faces that were found."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mien.cli.reporting import plain

if TYPE_CHECKING:
    from mien.analysis.face_file import FoundFaces


def print_json(found: "FoundFaces") -> None:
    print(json.dumps(found.to_dict()))


def print_faces(found: "FoundFaces") -> None:
    for face in found.faces:
        box = " ".join(f"{value:.0f}" for value in face.box)
        print(f"{plain(found.file)}  frame {found.frame}  track {face.track}  box {box}  score {face.score:.2f}")


@contextmanager
def print_in_order(inputs: Sequence[Path]) -> Iterator[Callable[["FoundFaces"], None]]:
    """Prints in the order of `inputs`. Several files are worked on at once, so their lines wait for the end."""
    if len(inputs) == 1 and not inputs[0].is_dir():
        yield print_json
        return
    numbers = {given: number for number, given in enumerate(inputs)}

    def place(found: "FoundFaces") -> tuple[int, Path]:
        file = Path(found.file)
        return next(numbers[each] for each in (file, *file.parents) if each in numbers), file

    held: list[FoundFaces] = []
    try:
        yield held.append
    finally:
        for found in sorted(held, key=place):
            print_json(found)
