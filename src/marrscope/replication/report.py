"""The report section of a replication, drawn from its own tables and not from the studies' directories."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from marrscope.replication import probe_figures, view_figures
from marrscope.replication.config import TWO_VIEW_SUFFIX
from marrscope.report.formatting import build_table_from_frame
from marrscope.report.section import ReportFigure, ReportSection
from marrscope.report.task_report import TaskReport
from marrscope.runs.condition_results import ConditionResults

_CURVES_CAPTION = "Accuracy against rotation, averaged over seeds. Triangles mark training views."
_CHECKS_CAPTION = (
    "A claim holds if all its checks do, and fails if one does. Low and high are a 95% interval over seeds."
)
_ABLATION_CAPTION = (
    "The gain over the view-based baseline with four views, under the published recipe, as flips and the epochs of "
    "the baseline's one-view network vary. The longer training has as many steps as the four-view network."
)
_CHECK_COLUMNS = ["claim", "variant", "what", "effect", "low", "high", "side", "bar", "outcome"]
_OUTCOME_VERBS = {"holds": "holds", "fails": "fails", "inconclusive": "is inconclusive"}


def format_effect(row: Any) -> str:
    """Format the effect and interval of `row`, a named tuple from `claims.csv` or `checks.csv`."""
    return f"{row.effect:.3g} ({row.low:.3g} to {row.high:.3g})"


def _describe_outcome(row: Any) -> str:
    return (
        f"{row.claim} ({row.variant}) {_OUTCOME_VERBS[row.outcome]}. "
        f"{row.what}: {format_effect(row)}, where it must be {row.side} {row.bar:g}."
    )


def _merge_two_view_studies(curves: pd.DataFrame) -> pd.DataFrame:
    """Return `curves` with each two-view study as a condition of its namesake, labelled by the number of views."""
    study_names = curves["study"].str.removesuffix(TWO_VIEW_SUFFIX)
    labels = curves["views"].map("views {:g}".format)
    if study_names[study_names != curves["study"]].nunique() > 1:  # conditions with one label would share a panel
        labels = study_names + ", " + labels
    return curves.assign(study=study_names, label=labels).sort_values(["study", "views"], kind="stable")


def _build_claim_figures(condition: ConditionResults, row: Any) -> Iterator[ReportFigure]:
    def select_study_rows(table_name: str) -> pd.DataFrame:
        table = condition.get_table(table_name)
        return table[table["study"].isin(row.studies.split())] if len(table) else table

    name = row.claim
    title = f"{name}: {row.statement}"
    curves = select_study_rows("curves")
    if TWO_VIEW_SUFFIX in row.studies:
        curves = _merge_two_view_studies(curves)
    if name == "interpolation":
        figure = view_figures.plot_accuracy_curves(curves.query("study == 'even'"))
        yield ReportFigure(name, title, _CURVES_CAPTION, figure)
        caption = "Accuracy on test views about y, averaged over seeds."
        yield ReportFigure(f"{name}-summary", title, caption, view_figures.plot_view_count_summary(curves))
    elif name == "new-axes":
        caption = "Accuracy over pairs of rotations, from 12 training views about y, averaged over seeds."
        yield ReportFigure(name, title, caption, view_figures.plot_axis_pair_maps(curves))
    elif name == "no-classical-theory":
        figure = view_figures.plot_accuracy_curves(curves.query("study != 'even' or views in (4, 12)"))
        yield ReportFigure(name, title, _CURVES_CAPTION, figure)
    elif len(curves):
        yield ReportFigure(name, title, _CURVES_CAPTION, view_figures.plot_accuracy_curves(curves))
    elif name == "emergence":
        figure = probe_figures.plot_training_history(select_study_rows("probe_history"))
        yield ReportFigure(name, title, "The published probes over training, with one line for each seed.", figure)
    else:
        panel_specs = probe_figures.CLAIM_PANELS.get(name, probe_figures.DEFAULT_PANELS)
        figure = probe_figures.plot_level_scores(select_study_rows("levels"), panel_specs)
        yield ReportFigure(name, title, "One point for each seed.", figure)


def _build_figures(condition: ConditionResults) -> Iterator[ReportFigure]:
    for row in condition.get_table("claims").drop_duplicates("claim").itertuples():
        yield from _build_claim_figures(condition, row)


def build_report_section(condition: ConditionResults) -> ReportSection:
    """Return the outcomes, the table of checks and each claim's figures for `condition`."""
    claims = condition.get_table("claims")
    checks = condition.get_table("checks")[_CHECK_COLUMNS].rename(columns={"what": "check", "bar": "threshold"})
    tables = [build_table_from_frame("All checks", checks, _CHECKS_CAPTION)]
    if len(ablation := condition.get_table("ablation")):
        rows = ablation[["flips", "baseline_epochs", "gain", "low", "high"]]
        tables.append(build_table_from_frame("The source of the gain", rows, _ABLATION_CAPTION))
    return ReportSection(
        findings=[_describe_outcome(row) for row in claims.itertuples()],
        methods=[
            f"Each claim was rerun at {claims['scale'].iloc[0]} scale, against thresholds that were fixed beforehand.",
            "Intervals are 95% intervals over seeds: Student's for means and Wilson's for proportions.",
        ],
        tables=tables,
        figures=_build_figures(condition),
    )


class ReplicationReport(TaskReport):
    """The report of the task `replicate`."""

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        return build_report_section(condition)
