"""The report section of `calibrate`."""

from collections.abc import Iterator

import pandas as pd

from marrscope.report.formatting import build_table_from_frame, join_with_and
from marrscope.report.section import ReportFigure, ReportSection, ReportTable
from marrscope.report.style import COLORS, add_legend, create_panels, make_label
from marrscope.report.task_report import TaskReport
from marrscope.runs.condition_results import ConditionResults

NOISE_CURVE_LABELS = {
    "input_gain": "error reduction relative to the mean image",
    "solid_gain": "error reduction by solid",
    "relief_gain": "error reduction by relief",
    "yaw_correlation": "correlation with true yaw",
}


def count_correct_stages(calibration: pd.DataFrame, column: str) -> int:
    """Return the number of rows of `calibration` (as in `calibration.csv`) whose `column` is the expected stage."""
    return int((calibration[column] == calibration["expected"]).sum())


def _describe_calibration(calibration: pd.DataFrame) -> list[str]:
    findings = [
        f"On stimuli of known stage, the default rule is correct in {count_correct_stages(calibration, 'stage')} of "
        f"{len(calibration)} cases, and the published rule in {count_correct_stages(calibration, 'paper_stage')}."
    ]
    misclassified = calibration[calibration["stage"] != calibration["expected"]]
    for (kind, expected), rows in misclassified.groupby(["kind", "expected"]):
        stages = join_with_and(rows["stage"].tolist())
        findings.append(f"The default rule misclassifies {kind} ({expected}) as {stages}.")
    return findings


def _build_calibration_table(calibration: pd.DataFrame) -> ReportTable:
    counts = {
        "cases": 1,
        "correct": calibration["stage"] == calibration["expected"],
        "published_rule_correct": calibration["paper_stage"] == calibration["expected"],
    }
    groups = calibration.assign(**counts).groupby(["kind", "expected"], sort=False)
    table = groups[list(counts)].sum().join(groups[["relief_gain", "solid_gain", "yaw_spread"]].mean())
    caption = "The features are raw pixels; scores are means over seeds."
    return build_table_from_frame("Calibration cases", table.reset_index(), caption)


def _plot_noise_curves(condition: ConditionResults) -> Iterator[ReportFigure]:
    rows = condition.get_table("graded")
    figure, axes = create_panels(1, 1, 2.4)
    for color, (column, label) in zip(COLORS, NOISE_CURVE_LABELS.items(), strict=False):
        axes[0, 0].plot(rows["noise"], rows[column], "o-", color=color, **make_label(label))
    axes[0, 0].set(xlabel="Fraction of the features' variance that is noise")
    add_legend(figure, axes, 1)
    caption = "Scores on rotated heads as noise is mixed into the features."
    yield ReportFigure("graded", "Scores against feature noise", caption, figure)


def build_calibration_section(condition: ConditionResults) -> ReportSection:
    """Return the calibration's findings, table and figure for one `condition`."""
    calibration = condition.get_table("calibration")
    return ReportSection(
        findings=_describe_calibration(calibration),
        tables=[_build_calibration_table(calibration)],
        figures=_plot_noise_curves(condition),
    )


class CalibrationReport(TaskReport):
    """The report of the task `calibrate`."""

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        return build_calibration_section(condition)
