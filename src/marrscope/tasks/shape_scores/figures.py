"""The ranking, the profile across layers, and the galleries of normals and matches."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from marrscope.report.section import ReportFigure
from marrscope.report.style import (
    COLORS,
    PAGE_WIDTH,
    add_legend,
    create_panels,
    get_legend_height,
    get_line_styles,
    make_label,
    wrap_label,
)
from marrscope.runs.condition_results import ConditionResults, ScoreRow
from marrscope.tasks.shape_scores.metric_specs import EXAMPLE_FILE, EXAMPLE_SCENE_COUNT
from marrscope.tasks.shape_scores.scoring import CORRESPONDENCE, DENSE_MEASURES, SURFACE

BASELINE_COLOR = "#777777"
MAX_GALLERY_MODELS = 4
MAX_PROFILE_MODELS = len(COLORS)
MATCH_COLORS = ("#ff3b30", "#ffffff")  # wrong, correct


def _plot_score(panel: Axes, row_index: int, score: ScoreRow, color: str, is_hollow: bool, **options: Any) -> None:
    panel.hlines(row_index, score.low, score.high, color=color, linewidth=0.6 if is_hollow else 1.2)
    face_color = "white" if is_hollow else color
    panel.plot(score.value, row_index, "o", color=color, markerfacecolor=face_color, markersize=3.5, **options)


def _plot_ranking(condition: ConditionResults, ranking: Mapping[str, ScoreRow]) -> ReportFigure:
    subjects = condition.models.loc[list(ranking)]
    subjects = pd.concat([subjects[subjects["role"] == role] for role in ("model", "control")])
    groups = list(subjects["group"].dropna().unique())
    styles = get_line_styles(condition.models)
    labels = [wrap_label(name) for name in subjects.index]
    row_height = 0.22 if any("\n" in label for label in labels) else 0.15
    figure, axes = create_panels(1, 1, 0.7 + row_height * len(subjects))
    panel = axes[0, 0]
    panel.axvline(0, color="#bbbbbb", linewidth=0.8)
    for row_index, (name, subject) in enumerate(subjects.iterrows()):
        color = styles[name]["color"] if subject["role"] == "model" else BASELINE_COLOR
        options = {}
        if pd.notna(subject["group"]):
            color = COLORS[groups.index(subject["group"]) % len(COLORS)]
            options = make_label(str(subject["group"]))
        _plot_score(panel, row_index, ranking[name], color, is_hollow=False, **options)
        if subject["twin"] in ranking:
            _plot_score(panel, row_index, ranking[subject["twin"]], BASELINE_COLOR, True, **make_label("untrained"))
    panel.set_yticks(range(len(labels)), labels)
    for label, role in zip(panel.get_yticklabels(), subjects["role"], strict=True):
        label.set_color("black" if role == "model" else BASELINE_COLOR)
    title = next(iter(ranking.values())).metric.title
    panel.set(ylim=(len(labels) - 0.4, -0.6), xlabel=f"{title} (0 = best 2D baseline)")
    if groups or subjects["twin"].isin(list(ranking)).any():
        add_legend(figure, axes, 4, "outside upper center")
    return ReportFigure("ranking", "Ranking", "Lines are 95% intervals. Grey rows are the 2D baselines.", figure)


def _plot_layer_profile(condition: ConditionResults, models: list[str]) -> ReportFigure:
    table = condition.get_table("layer_scores")
    measures = [measure for measure in DENSE_MEASURES if measure.score_metric.name in table]
    omitted_models = [name for name in condition.model_names if name not in models]
    styles = get_line_styles(condition.models.drop(index=omitted_models))
    names = list(dict.fromkeys([*models, *condition.models.loc[models, "twin"]]))
    names = [name for name in names if name in set(table["model"])]
    legend_columns = 3 if len(measures) > 1 else 1
    figure, axes = create_panels(1, len(measures), 2 + get_legend_height(len(names), legend_columns))
    for panel, measure in zip(axes.flat, measures, strict=True):
        panel.axhline(0, color="#bbbbbb", linewidth=0.8)
        for name in names:
            rows = table[table["model"] == name]
            panel.plot(rows["depth"], rows[measure.score_metric.name], marker="o", **styles[name], **make_label(name))
            lows, highs = rows[f"{measure.name}_low"], rows[f"{measure.name}_high"]
            panel.fill_between(rows["depth"], lows, highs, color=styles[name]["color"], alpha=0.12, linewidth=0)
        panel.set(title=measure.score_metric.title, xlabel="Depth in the network")
    add_legend(figure, axes, legend_columns)
    caption = (
        "A layer is 2.5D if its surface interval is above 0, and 3D if its correspondence interval is too. Depth is "
        "the fraction of weight layers passed."
    )
    return ReportFigure("layer-scores", "Across layers", caption, figure)


def _create_gallery(titles: list[str], panel_aspect: float) -> tuple[Figure, np.ndarray]:
    """Return a row of panels for each example scene, and a column for each of `titles`."""
    panel_width = min(PAGE_WIDTH / len(titles), 1.2 * panel_aspect)
    figure = Figure((PAGE_WIDTH, 0.35 + EXAMPLE_SCENE_COUNT * panel_width / panel_aspect), layout="compressed")
    axes = figure.subplots(EXAMPLE_SCENE_COUNT, len(titles), squeeze=False)
    for panel in axes.flat:
        panel.set_axis_off()
    for panel, title in zip(axes[0], titles, strict=True):
        panel.set_title(wrap_label(title, round(18 * panel_aspect)), fontsize=6.5)
    return figure, axes


def _get_examples(condition: ConditionResults, names: list[str], label: str) -> dict[str, np.ndarray]:
    return {name: array for name in names if (array := condition.get_array(EXAMPLE_FILE, name, label)) is not None}


def _get_example_images(condition: ConditionResults, label: str) -> np.ndarray:
    return _get_examples(condition, ["images"], label)["images"]


def _plot_normals(condition: ConditionResults, predictions: Mapping[str, np.ndarray]) -> ReportFigure:
    titles = ["Image", "True normals", *predictions]
    columns = [_get_example_images(condition, label) for label in ("first_view", "normals")]
    figure, axes = _create_gallery(titles, 1)
    for panels, images in zip(axes.T, [*columns, *predictions.values()], strict=True):
        for panel, image in zip(panels, images, strict=True):
            panel.imshow(image.transpose(1, 2, 0), interpolation="none")
    caption = "The first three test objects. Normals are read linearly from each model's best layer."
    return ReportFigure("normals", "Predicted normals", caption, figure)


def _plot_matches(condition: ConditionResults, matches: Mapping[str, np.ndarray]) -> ReportFigure:
    pairs = np.concatenate([_get_example_images(condition, label) for label in ("first_view", "second_view")], 3)
    figure, axes = _create_gallery(list(matches), 2)
    for panels, rows in zip(axes.T, matches.values(), strict=True):
        for scene, panel in enumerate(panels):
            panel.imshow(pairs[scene].transpose(1, 2, 0), extent=(-1, 3, -1, 1), interpolation="none")
            for _, query_x, query_y, match_x, match_y, is_correct in rows[rows[:, 0] == scene]:
                color = MATCH_COLORS[int(is_correct)]
                panel.plot([query_x, match_x + 2], [query_y, match_y], "o-", color=color, linewidth=0.6, markersize=1.5)
    caption = "Points matched across a rotation of 46°. White matches are correct, and red ones wrong."
    return ReportFigure("matches", "Matched points", caption, figure)


def build_score_figures(condition: ConditionResults, ranking: Mapping[str, ScoreRow]) -> Iterator[ReportFigure]:
    """Yield the figures of `condition`, given the leading score of each subject in `ranking`, best first."""
    roles = condition.models["role"]
    models = [name for name in ranking if roles[name] == "model"]
    best_baseline = [name for name in ranking if roles[name] == "control"][:1]
    yield _plot_ranking(condition, ranking)
    yield _plot_layer_profile(condition, models[:MAX_PROFILE_MODELS])
    for measure, plot_gallery in ((SURFACE, _plot_normals), (CORRESPONDENCE, _plot_matches)):
        examples = _get_examples(condition, models[:MAX_GALLERY_MODELS] + best_baseline, measure.name)
        if examples:
            yield plot_gallery(condition, examples)
