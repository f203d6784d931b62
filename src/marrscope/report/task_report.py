"""The part of a task's interface that needs only a run directory."""

from collections.abc import Iterable
from typing import ClassVar

from marrscope.metrics.spec import MetricSpec
from marrscope.report.section import ReportFigure, ReportSection
from marrscope.runs.condition_results import ConditionResults
from marrscope.runs.run import Run


class TaskReport:
    """A task's scores and its part of the report. Every `Task` is one.

    A task may inherit them from a separate subclass, registered under the task's name in the entry-point group
    `marrscope.reports`. `marrscope report` then imports only that class, and not the task's dependencies.

    Attributes:
        metric_specs: Every score that the task can record, apart from those of `TaskResults.declare_metrics`.
    """

    metric_specs: ClassVar[tuple[MetricSpec, ...]] = ()

    @classmethod
    def build_report_section(cls, condition: ConditionResults) -> ReportSection:
        """Return the task's findings, tables and figures for one `condition`, from the run directory alone."""
        return ReportSection()

    @classmethod
    def build_sweep_figures(cls, run: Run) -> Iterable[ReportFigure]:
        """Return figures that span the conditions of `run`. Called only for a sweep."""
        return ()
