"""Assemble findings, tables, figures and settings into one HTML file that needs no network."""

import base64
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import matplotlib
from markupsafe import Markup

from marrscope.report.figure_export import apply_layout, encode_figure
from marrscope.report.findings import describe_model_comparisons, select_reported_models
from marrscope.report.formatting import join_with_and
from marrscope.report.score_tables import build_difference_table, build_score_table
from marrscope.report.section import ReportFigure, ReportSection, ReportTable
from marrscope.report.style import COLUMN_WIDTH, STYLE
from marrscope.report.sweep_plots import plot_checkpoints, plot_sweep
from marrscope.report.table_export import format_latex_table, format_text_table
from marrscope.report.templating import render_template
from marrscope.runs.condition_results import ConditionResults, format_setting, list_conditions
from marrscope.runs.run import Run

MAX_DETAILED_CONDITIONS = 12
MAX_MODELS_IN_TITLE = 4
FIGURE_FORMAT_METADATA = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}  # no dates, for identical files


@dataclass(frozen=True)
class RenderedReport:
    """`files` has the page and figures, by path in the run directory. `summary_lines` are for the terminal."""

    files: dict[str, bytes]
    findings: list[str]
    summary_lines: list[str]
    methods: str


@dataclass(frozen=True)
class _EmbeddedFigure:
    title: str
    caption: str
    svg_base64: str
    is_narrow: bool


@dataclass(frozen=True)
class _ConditionBlock:
    label: str
    headline: str
    summary_table: ReportTable | None
    leading_figures: list[_EmbeddedFigure]
    tables: list[ReportTable]
    figures: list[_EmbeddedFigure]
    html_blocks: list[Markup]
    stimulus_figures: list[_EmbeddedFigure]


def _export_figures(figures: Iterable[ReportFigure], suffix: str, files: dict[str, bytes]) -> list[_EmbeddedFigure]:
    """Add each figure's SVG and PDF to `files`. A figure whose name is already there is skipped."""
    embedded = []
    for report_figure in figures:
        stem = f"figures/{report_figure.name}{suffix}"
        if f"{stem}.svg" in files:
            continue
        figure = report_figure.figure
        apply_layout(figure)
        for file_format, metadata in FIGURE_FORMAT_METADATA.items():
            files[f"{stem}.{file_format}"] = encode_figure(figure, file_format, metadata)
        svg_base64 = base64.b64encode(files[f"{stem}.svg"]).decode()
        is_narrow = figure.get_figwidth() <= COLUMN_WIDTH
        embedded.append(_EmbeddedFigure(report_figure.title, report_figure.caption, svg_base64, is_narrow))
    return embedded


def _build_condition_block(
    condition: ConditionResults, sections: Sequence[ReportSection], suffix: str, files: dict[str, bytes]
) -> _ConditionBlock:
    text_rows = {title: texts for section in sections for title, texts in section.text_rows.items()}
    tables = [build_score_table(condition, text_rows), build_difference_table(condition)]
    tables += [table for section in sections for table in section.tables]
    leading = next((section for section in sections if section.headline), ReportSection())
    if leading.summary_table is not None:
        files[f"scores{suffix}.tex"] = format_latex_table(leading.summary_table).encode()
    figures = chain(*(section.figures for section in sections if section is not leading))
    stimulus_figures = chain(*(section.stimulus_figures for section in sections))
    return _ConditionBlock(
        label=condition.label,
        headline=leading.headline,
        summary_table=leading.summary_table,
        leading_figures=_export_figures(chain(plot_checkpoints(condition), leading.figures), suffix, files),
        tables=[table for table in tables if table.rows],
        figures=_export_figures(figures, suffix, files),
        html_blocks=[block for section in sections for block in section.html_blocks],
        stimulus_figures=_export_figures(stimulus_figures, suffix, files),
    )


def _collect_findings(condition: ConditionResults, sections: Sequence[ReportSection]) -> list[str]:
    findings = [section.headline for section in sections if section.headline]
    findings += [finding for section in sections for finding in section.findings]
    findings += describe_model_comparisons(condition)
    if condition.label:
        findings = [f"[{condition.label}] {finding}" for finding in findings]
    omitted_count = len(condition.model_names) - len(select_reported_models(condition))
    if omitted_count:
        findings.append(f"The first {omitted_count} models are in the tables only.")
    return findings


def _format_summary_lines(blocks: Sequence[_ConditionBlock]) -> list[str]:
    lines = []
    for block in blocks:
        if block.summary_table is not None:
            prefix = f"[{block.label}] " if block.label else ""
            lines += ["", prefix + block.headline, "", *format_text_table(block.summary_table)]
    return lines


def _build_methods_paragraph(run: Run, sections: Sequence[ReportSection]) -> str:
    mode = " in its quick mode" if run.summary["quick"] else ""
    sentences = [f"We used marrscope {run.summary['versions']['marrscope']}{mode}."]
    sentences += [sentence for section in sections for sentence in section.methods]
    if len(run.conditions) > 1:
        sentences.append(f"These settings are those of the first of {len(run.conditions)} conditions.")
    if "scores" in run.tables:
        sentences.append(
            "Intervals are 95% jackknife intervals over objects, identities, trials or stimuli, and seeds where there "
            "are several; differences between models are paired."
        )
    return " ".join(sentences)


def _build_page_header(run: Run) -> dict[str, Any]:
    """Return the template's values that describe the whole run."""
    model_names = list(run.models.loc[run.models["role"] == "model", "model"].unique())
    title = join_with_and(model_names) or run.summary["command"].capitalize()
    if len(model_names) > MAX_MODELS_IN_TITLE:
        title = f"{len(model_names)} models"
    settings = {
        name: " · ".join(dict.fromkeys(map(format_setting, values)))
        for name, values in run.conditions.drop(columns="condition").items()
        if values.notna().any()
    }
    protocols = run.scores["protocol"].unique()[: 3 * MAX_DETAILED_CONDITIONS] if "scores" in run.tables else ()
    return {"title": title, "summary": run.summary, "settings": settings, "protocols": protocols}


def render_report(
    run: Run,
    build_sections: Callable[[ConditionResults], Sequence[ReportSection]],
    build_sweep_figures: Callable[[Run], Iterable[ReportFigure]],
) -> RenderedReport:
    """Render the report of `run` in memory, so that a failure leaves an existing report unchanged.

    Args:
        run: A run whose tables and arrays have been written.
        build_sections: Returns each task's section for one condition.
        build_sweep_figures: Returns the tasks' figures that span conditions.
    """
    conditions = list_conditions(run)
    files: dict[str, bytes] = {}
    findings = []
    blocks: list[_ConditionBlock] = []
    if run.summary["quick"]:
        findings.append(
            "This is a quick run, smaller than the protocol: run it again without --quick before citing it."
        )
    with matplotlib.rc_context(matplotlib.rcParamsDefault | STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")  # a name in another script, or a very long one
        sweep_figures = []
        if run.summary["swept"]:
            sweep_figures = _export_figures(chain(plot_sweep(run), build_sweep_figures(run)), "", files)
        for condition in conditions[:MAX_DETAILED_CONDITIONS]:
            sections = build_sections(condition)
            if not blocks:
                methods = _build_methods_paragraph(run, sections)
            suffix = f"-condition{condition.index}" if len(conditions) > 1 else ""
            blocks.append(_build_condition_block(condition, sections, suffix, files))
            findings += _collect_findings(condition, sections)
    if len(conditions) > len(blocks):
        findings.append(f"The other {len(conditions) - len(blocks)} conditions are in the sweep's figure and tables.")
    page = render_template(
        "marrscope.report",
        "report.html",
        findings=findings,
        methods=methods,
        sweep_figures=sweep_figures,
        blocks=blocks,
        **_build_page_header(run),
    )
    return RenderedReport(files | {"report.html": page.encode()}, findings, _format_summary_lines(blocks), methods)
