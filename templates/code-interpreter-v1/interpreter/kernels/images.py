"""Makes a result of each image that Pillow shows, or saves under a name."""

import functools
import os
from typing import Any

from IPython.display import display
from PIL.Image import Image


def install() -> None:
    usual_save = Image.save

    @functools.wraps(usual_save)
    def save(image: Image, fp: Any, *arguments: Any, **options: Any) -> None:
        usual_save(image, fp, *arguments, **options)
        if isinstance(fp, str | os.PathLike):
            display(image)

    def show(image: Image, title: str | None = None) -> None:
        display(image)

    Image.save = save  # type: ignore[method-assign, assignment]
    Image.show = show  # type: ignore[method-assign, assignment]
