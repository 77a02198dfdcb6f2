"""Write a figure to a file, whole or not at all."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from chyll.data.files import write_atomically


def save_figure(figure: Figure, path: Path) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower())
    write_atomically(path, picture.getvalue())
