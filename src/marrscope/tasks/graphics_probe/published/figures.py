"""The paper's Figures 3 and 5, drawn from the published probes of a run."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.figure import Figure

from marrscope.geometry.cameras import PORTRAIT_CAMERA
from marrscope.report.section import ReportFigure
from marrscope.report.style import LEVEL_COLORS, PAGE_WIDTH, show_image_grid
from marrscope.runs.condition_results import ConditionResults
from marrscope.tasks.graphics_probe.outputs import (
    PUBLISHED_LEVEL_SUFFIX,
    TURNTABLE_YAWS,
    compute_grid_normals,
)
from marrscope.tasks.graphics_probe.report.stages import get_model_rows
from marrscope.tasks.graphics_probe.report.surfaces import (
    LevelExamples,
    load_example_views,
    load_examples,
    load_input_images,
)
from marrscope.utils.filenames import slugify_text

HISTOGRAM_BIN_EDGES = np.linspace(0, 1, 26).tolist()
YAW_BIN_EDGES = range(-80, 81, 4)
ROW_HEIGHT = 0.85  # inches


def _plot_representations(
    condition: ConditionResults, model: str, levels: Mapping[str, LevelExamples], inputs: np.ndarray
) -> ReportFigure:
    figure = Figure((PAGE_WIDTH, 0.5 + ROW_HEIGHT * len(levels)))
    grid = figure.add_gridspec(len(levels), 3, width_ratios=(5, 1, 1))
    image_rows = []
    for row, (level, examples) in enumerate(levels.items()):
        points = examples.surfaces.points[0]
        turntable_views = load_example_views(condition, examples).turntable
        assert turntable_views is not None
        image_rows.append(np.concatenate([inputs[:1], turntable_views]))
        quantities = {
            "Depth": 0.5 - points[..., 2] / (0.2 * PORTRAIT_CAMERA.distance),
            "Normal z": compute_grid_normals(points)[..., 2],
        }
        for column, (title, values) in enumerate(quantities.items(), start=1):
            panel = figure.add_subplot(grid[row, column])
            panel.hist(values.ravel(), HISTOGRAM_BIN_EDGES, color=LEVEL_COLORS[level])
            panel.set(title=title if row == 0 else "", yticks=[], xticks=[0, 0.5, 1])
    panel = figure.add_subplot(grid[:, 0])
    stride = show_image_grid(panel, np.stack(image_rows))
    column_labels = ["Input", *(f"{yaw}°" for yaw in TURNTABLE_YAWS), "Albedo"]
    panel.set_xticks((np.arange(len(column_labels)) + 0.5) * stride, column_labels)
    panel.set_yticks((np.arange(len(levels)) + 0.5) * stride, list(levels))
    panel.xaxis.tick_top()
    caption = (
        "After Figure 3 of Zhu et al.: the surface that each level's published probes decode from one test image, and "
        "the distributions of its depth, rescaled to [0, 1], and of its normal's z. First seed."
    )
    return ReportFigure(f"representations-{slugify_text(model)}", f"Surfaces by level: {model}", caption, figure)


def _plot_reference_frames(
    condition: ConditionResults, model: str, levels: Mapping[str, LevelExamples], inputs: np.ndarray
) -> ReportFigure:
    samples = get_model_rows(condition, "samples", model)
    samples = samples[samples["recipe"] == "paper"]
    figure = Figure((PAGE_WIDTH, ROW_HEIGHT * (1 + len(levels))))
    grid = figure.add_gridspec(1 + len(levels), 2)
    true_yaw = samples["true_yaw"].dropna()
    panel = figure.add_subplot(grid[0, 0])
    panel.hist(true_yaw, YAW_BIN_EDGES, color="gray")
    panel.set(title="Labelled yaw (°)", yticks=[], visible=not true_yaw.empty)
    image_rows = [inputs]
    for row, (level, examples) in enumerate(levels.items(), start=1):
        panel = figure.add_subplot(grid[row, 0])
        panel.hist(samples.loc[samples["level"] == level, "yaw"], YAW_BIN_EDGES, color=LEVEL_COLORS[level])
        panel.set(title=f"Decoded yaw, {level} level (°)", yticks=[])
        frontal_views = load_example_views(condition, examples).frontal
        assert frontal_views is not None
        image_rows.append(frontal_views)
    panel = figure.add_subplot(grid[:, 1])
    stride = show_image_grid(panel, np.stack(image_rows))
    panel.set_yticks((np.arange(len(image_rows)) + 0.5) * stride, ["input", *levels])
    caption = (
        "After Figure 5 of Zhu et al. Left: yaw over the test images and seeds. Right: test images, and each level's "
        "albedo before rotation. A viewer-centred level keeps its yaw near 0°; an object-centred level decodes a "
        "frontal face from every view, and rotates it."
    )
    return ReportFigure(f"yaw-{slugify_text(model)}", f"Reference frames by level: {model}", caption, figure)


def plot_paper_figures(condition: ConditionResults, model: str) -> Iterator[ReportFigure]:
    """Yield the surfaces and the reference frames of `model` in `condition`, if it has published probes."""
    rows = get_model_rows(condition, "published", model)
    if rows.empty:
        return
    levels = {}
    for level in rows["level"].unique():
        examples = load_examples(condition, model, level + PUBLISHED_LEVEL_SUFFIX)
        assert examples is not None
        levels[level] = examples
    inputs = load_input_images(condition)
    yield _plot_representations(condition, model, levels, inputs)
    yield _plot_reference_frames(condition, model, levels, inputs)
