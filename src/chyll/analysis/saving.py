"""Write a figure to a file, whole or not at all."""

import io
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from chyll.data.files import write_atomically


def picture(figure: Figure, kind: str, **options: Any) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=kind, **options)
    return content.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    write_atomically(path, picture(figure, path.suffix[1:].lower()))
