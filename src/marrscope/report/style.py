"""The style that all figures share. They are sized for a paper: one column, or the page's width."""

import math
import textwrap
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLUMN_WIDTH = 3.4  # inches
PAGE_WIDTH = 7.0
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00", "#6a3d9a", "#8c564b", "#b2b200")
LEVEL_COLORS = {"bottom": "#999999", "low": COLORS[0], "middle": COLORS[1], "high": COLORS[2], "input": "black"}
STYLE: Any = {
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.titley": 1.0,  # automatic placement measures every tick label in every draw
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
    "svg.hashsalt": "marrscope",
    "text.parse_math": False,  # a `$` in a model's name is literal
}


def create_panels(
    row_count: int, column_count: int, height: float, **subplot_options: Any
) -> tuple[Figure, np.ndarray]:
    """Return a figure `height` inches tall and its axes `[row_count, column_count]`.

    `subplot_options` go to `Figure.subplots`.
    """
    figure = Figure((COLUMN_WIDTH if column_count == 1 else PAGE_WIDTH, height))
    return figure, figure.subplots(row_count, column_count, squeeze=False, **subplot_options)


def create_wide_panel(height: float) -> tuple[Figure, Axes]:
    """Return a page-wide figure `height` inches tall, and its single axes."""
    figure = Figure((PAGE_WIDTH, height), layout="compressed")
    return figure, figure.subplots()


def get_line_styles(models: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return `Axes.plot` options for each row of `models` (`ConditionResults.models`).

    Each model has a color. Its untrained control is dashed in that color, and other controls are dotted.
    """
    styles: dict[str, dict[str, Any]] = {}
    for index, (name, row) in enumerate(models[models["role"] == "model"].iterrows()):
        styles[name] = {"color": COLORS[index % len(COLORS)], "linestyle": "-"}
        if row["twin"] in models.index:
            styles.setdefault(row["twin"], styles[name] | {"linestyle": "--", "linewidth": 0.8})
    control_styles = {
        name: {"color": "black" if name == "pixels" else "#999999", "linestyle": ":"} for name in models.index
    }
    return control_styles | styles


def make_label(name: str) -> dict[str, Any]:
    """Return the plot option that lists an artist as `name` in `add_legend`.

    Matplotlib hides labels that start with an underscore, as a model's name may, so a space is prepended.
    """
    return {"label": f" {name}"}


def add_legend(figure: Figure, axes: np.ndarray, column_count: int = 3, location: Any = "outside lower center") -> None:
    """Add one legend to `figure`, at `location` in `column_count` columns, for `make_label` artists in `axes`."""
    artists = {}
    for panel in axes.flat:
        for artist in (*panel.lines, *panel.collections):
            if artist.get_label().startswith(" "):
                artists[artist.get_label()[1:]] = artist
    create_legend = partial(figure.legend, artists.values(), list(artists), loc=location, ncols=column_count)
    legend = create_legend()
    scale_to_fit = 0.95 * figure.bbox.width / legend.get_window_extent().width
    if scale_to_fit < 1:
        legend.remove()
        create_legend(fontsize=scale_to_fit * STYLE["font.size"])


def wrap_label(text: str, width: int = 24) -> str:
    """Return `text` on at most two lines of `width` characters."""
    return textwrap.fill(text, width, max_lines=2, placeholder="…")


def get_legend_height(entry_count: int, column_count: int = 3) -> float:
    """Return the height in inches of a legend with `entry_count` entries in `column_count` columns."""
    return 0.14 * math.ceil(entry_count / column_count) + 0.1


def show_image_grid(panel: Axes, images: np.ndarray, gap: int = 2) -> int:
    """Show uint8 `images` `[rows, columns, 3, S, S]` in `panel`, `gap` pixels apart, and return their stride."""
    row_count, column_count, _, image_size, _ = images.shape
    stride = image_size + gap
    padded = np.pad(images, ((0, 0), (0, 0), (0, 0), (0, gap), (0, gap)), constant_values=255)
    mosaic = padded.transpose(0, 3, 1, 4, 2).reshape(row_count * stride, column_count * stride, 3)
    panel.imshow(mosaic, interpolation="none")
    panel.set(xticks=[], yticks=[], frame_on=False)
    panel.tick_params(length=0)
    return stride
