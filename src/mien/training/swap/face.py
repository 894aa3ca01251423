"""`mien train face`: half of a swap, to be put on anyone."""

from mien.training.recipe import Export
from mien.training.swap.recipe import SwapRecipe


class FaceRecipe(SwapRecipe):
    preview_caption = "The person's own frames, held out where there were enough, each above the model's drawing of it."
    names = ("B",)

    def exports(self) -> dict[str, Export]:
        return {"model.onnx": self.export(0, 0, "face", "Gives anyone the face of person B")}
