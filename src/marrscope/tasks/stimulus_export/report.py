"""The report section of `render`."""

from marrscope.report.contact_sheets import build_sample_sheet
from marrscope.report.section import ReportSection
from marrscope.report.task_report import TaskReport
from marrscope.runs.condition_results import ConditionResults


def build_export_section(condition: ConditionResults) -> ReportSection:
    """Return the number of images that `condition` wrote, and a sample of them."""
    views = condition.get_table("views")
    finding = (
        f"Wrote {len(views):,} images of {views['object'].nunique():,} objects, at {condition.settings['size']} px, "
        "and views.csv."
    )
    return ReportSection(findings=[finding], stimulus_figures=build_sample_sheet(condition))


class StimulusExportReport(TaskReport):
    """The report of the task `render`."""

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        return build_export_section(condition)
