"""Lay out a figure once, and draw it once for each file format."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import matplotlib
from matplotlib.figure import Figure

POINTS_PER_INCH = 72  # the resolution at which the vector backends measure text
NO_DEFAULT_LAYOUT: Any = {"figure.constrained_layout.use": False}  # otherwise a figure without an engine gets one
FONT_LAYOUT_TABLES = ("GDEF", "GPOS", "GSUB", "MATH", "kern")


def apply_layout(figure: Figure) -> None:
    """Fix the positions of the axes of `figure` with its layout engine, and remove the engine.

    With any engine, including the placeholder that "none" selects, `savefig` draws the figure twice.
    """
    for panel in figure.axes:
        for axis in (panel.xaxis, panel.yaxis):
            if not axis.get_label_text():
                axis.set_label_coords(0, 0)  # automatic placement measures every tick label, even for an empty label
    engine = figure.get_layout_engine()
    # A figure without a backend measures its text with the renderer of `savefig.format`.
    with matplotlib.rc_context(NO_DEFAULT_LAYOUT | {"savefig.format": "svg"}):
        if engine is not None:
            figure.set_dpi(POINTS_PER_INCH)
            engine.execute(figure)
        figure.set_layout_engine(None)


def encode_figure(figure: Figure, file_format: str, metadata: Mapping[str, Any]) -> bytes:
    """Return `figure`, after `apply_layout`, as a file in `file_format` with `metadata`."""
    buffer = io.BytesIO()
    font_context = _drop_font_layout_tables() if file_format == "pdf" else nullcontext()
    with font_context, matplotlib.rc_context(NO_DEFAULT_LAYOUT):
        figure.savefig(buffer, format=file_format, metadata=metadata)
    return buffer.getvalue()


@contextmanager
def _drop_font_layout_tables() -> Iterator[None]:
    """Omit `FONT_LAYOUT_TABLES` from the fonts that are embedded within the context.

    A PDF positions every glyph itself, and subsetting these tables takes as long as drawing the figure. Matplotlib has
    no option for it, so this extends fontTools' default list, and has no effect if fontTools renames that list.
    """
    from fontTools.subset import Options  # slow to import

    dropped_tables = getattr(Options, "_drop_tables_default", [])
    dropped_tables.extend(FONT_LAYOUT_TABLES)
    try:
        yield
    finally:
        del dropped_tables[-len(FONT_LAYOUT_TABLES) :]
