"""The example surfaces of each level, and their figure."""

from dataclasses import dataclass, fields

import numpy as np

from marrscope.report.section import ReportFigure
from marrscope.report.style import create_wide_panel, show_image_grid, wrap_label
from marrscope.runs.condition_results import ConditionResults
from marrscope.tasks.graphics_probe.outputs import PUBLISHED_LEVEL_SUFFIX, ExampleSurfaces, ExampleViews
from marrscope.tasks.graphics_probe.report.stages import format_stage, summarize_stage_counts

MAX_FIGURE_ROW_COUNT = 16
COLUMN_LABELS = ["Input", "Front", "Side", "Albedo", "Reconstruction"]


@dataclass(frozen=True)
class LevelExamples:
    """The example surfaces of one level of one model, and its stage as a label."""

    model: str
    level: str
    stage: str
    surfaces: ExampleSurfaces


def load_examples(condition: ConditionResults, model: str, level: str, stage: str = "") -> LevelExamples | None:
    """Return the examples of `model` at `level` in `condition`, labelled `stage`, or None if there are none."""
    arrays = {}
    for field in fields(ExampleSurfaces):
        values = condition.get_array("surfaces", model, level, field.name)
        if values is None:
            return None
        arrays[field.name] = values
    return LevelExamples(model, level, stage, ExampleSurfaces(**arrays).to_finite_float32())


def list_level_examples(condition: ConditionResults) -> list[LevelExamples]:
    """Return the first seed's examples in `condition`: those of any published probes, then the solid probes'."""
    published_examples = []
    solid_examples = []
    for (model, level), rows in condition.get_table("stages").groupby(["model", "level"], sort=False):
        paper_stage = summarize_stage_counts(rows["paper_stage"])
        published_examples.append(load_examples(condition, model, level + PUBLISHED_LEVEL_SUFFIX, paper_stage))
        solid_examples.append(load_examples(condition, model, level, format_stage(rows)))
    return [examples for examples in published_examples + solid_examples if examples is not None]


def load_input_images(condition: ConditionResults) -> np.ndarray:
    """Return the uint8 test images `[N, 3, S, S]` that the examples of `condition` were decoded from."""
    images = condition.get_array("surfaces", "images")
    assert images is not None
    return images


def load_example_views(condition: ConditionResults, examples: LevelExamples) -> ExampleViews:
    """Return the images of `examples` that `condition` stores. Those of a run without them are rendered."""
    arrays = {}
    for field in fields(ExampleViews):
        values = condition.get_array("surfaces", examples.model, examples.level, field.name)
        if values is not None:
            arrays[field.name] = values
    if arrays:
        return ExampleViews(**arrays)
    from marrscope.tasks.graphics_probe.example_views import render_example_views  # imports torch and Numba

    return render_example_views(examples.surfaces, examples.level)


def plot_surfaces(condition: ConditionResults) -> ReportFigure:
    """Return the figure of two test images and each level's explanation of them, for one `condition`."""
    inputs = load_input_images(condition)
    rows = []
    labels = []
    for examples in list_level_examples(condition)[:MAX_FIGURE_ROW_COUNT]:
        overview = load_example_views(condition, examples).overview
        rows.append(np.concatenate([[inputs[index], *views] for index, views in enumerate(overview)]))
        stage_label = f"{examples.level}: {examples.stage}"
        labels.append(f"{wrap_label(examples.model)}\n{wrap_label(stage_label)}")
    figure, panel = create_wide_panel(0.3 + 0.56 * len(rows))
    pitch = show_image_grid(panel, np.stack(rows))
    column_labels = COLUMN_LABELS * (len(rows[0]) // len(COLUMN_LABELS))
    panel.set_xticks((np.arange(len(column_labels)) + 0.5) * pitch, column_labels, fontsize=6)
    panel.set_yticks((np.arange(len(rows)) + 0.5) * pitch, labels, fontsize=6)
    panel.xaxis.tick_top()
    caption = (
        "Two test images, as decoded by each level's solid probe, or by its published probe where labelled. Probes are "
        "trained without depth, view or light labels."
    )
    return ReportFigure("surfaces", "Decoded surfaces by level", caption, figure)
