"""What a section of the report is made of, and what it is given.

A section is a module of `climop.report.sections` with a number ``ORDER`` and a function
``section(subject) -> Section | None``. It returns None where it does not apply. If it raises a
`ClimopError`, the page says why it was left out. All text is escaped by the page.
"""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from climop.plot import save_figure


@dataclass(frozen=True)
class Picture:
    """A figure, as it is embedded in the page. A `wide` one takes a whole row."""

    source: str
    caption: str
    wide: bool

    @classmethod
    def of(cls, axes: Any, caption: str) -> Self:
        """Render the figure of one or several axes, and close it."""
        wide = np.ravel(axes)[0].get_figure(root=True).get_figwidth() > 8
        file = io.BytesIO()
        save_figure(axes, file, format="webp", dpi=120, pil_kwargs={"quality": 90, "method": 2})
        return cls(
            f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}", caption, wide
        )


@dataclass(frozen=True)
class Section:
    """A heading, then paragraphs, tables and pictures."""

    title: str
    paragraphs: Sequence[str] = ()
    tables: Sequence[pd.DataFrame] = ()
    pictures: Sequence[Picture] = ()
