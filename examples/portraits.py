"""Two public-domain portraits that ship with Python libraries: Eileen Collins (NASA) and Grace Hopper (US Navy)."""

import numpy as np
from matplotlib import cbook
from PIL import Image
from skimage import data


def portraits() -> dict[str, Image.Image]:
    hopper = Image.open(cbook.get_sample_data("grace_hopper.jpg")).crop((76, 30, 436, 450))
    collins = Image.fromarray(data.astronaut()).crop((110, 0, 338, 266))
    return {"collins": collins.resize(hopper.size), "hopper": hopper}


def side_by_side() -> Image.Image:
    return Image.fromarray(np.hstack(list(portraits().values())))
