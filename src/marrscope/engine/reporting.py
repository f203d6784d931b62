"""Write, redraw and compare reports, from run directories alone."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from marrscope.engine.registry import load_report_type
from marrscope.errors import InputError
from marrscope.metrics.spec import MetricSpec
from marrscope.report.page import render_report
from marrscope.runs.merge import merge_runs
from marrscope.runs.result_writer import ResultWriter
from marrscope.runs.run import Run, open_run, parse_metric_spec
from marrscope.runs.run_directory import (
    FORMAT_VERSION,
    LOCK_FILE,
    MARKER_FILE,
    SUMMARY_FILE,
    RunDirectory,
    get_default_path,
    lock_directory,
    open_run_directory,
)
from marrscope.utils.atomic_io import write_bytes
from marrscope.utils.hashing import compute_hash

COMPARISON_CONFIG = 'command = "report"\n'


def _list_metric_specs(summary: Mapping[str, Any]) -> list[MetricSpec]:
    """Return the metrics of a run's tasks and of its inputs, in display order: headline scores first."""
    metrics = [metric for name in summary["tasks"] for metric in load_report_type(name).metric_specs]
    metrics += map(parse_metric_spec, summary.get("input_metrics", ()))
    return sorted(metrics, key=lambda metric: not metric.is_headline)


def _add_metric_specs(summary: Mapping[str, Any]) -> dict[str, Any]:
    return {**summary, "metrics": [asdict(metric) for metric in _list_metric_specs(summary)]}


def _write_report(directory: RunDirectory, summary: Mapping[str, Any]) -> None:
    report_types = [load_report_type(name) for name in summary["tasks"]]
    summary = _add_metric_specs(summary)
    report = render_report(
        Run(directory.path, summary),
        lambda condition: [report_type.build_report_section(condition) for report_type in report_types],
        lambda run: [figure for report_type in report_types for figure in report_type.build_sweep_figures(run)],
    )
    for relative_path, content in report.files.items():
        write_bytes(directory.path / relative_path, content)
    directory.write_summary(
        summary | {"findings": report.findings, "summary_lines": report.summary_lines, "methods": report.methods}
    )


def finalize_run(directory: RunDirectory, writer: ResultWriter, summary: Mapping[str, Any]) -> None:
    """Write the tables of `writer` to `directory`, draw the report from them, and write `summary` last."""
    input_metrics = {metric.name: asdict(metric) for metric in writer.input_metrics}
    summary = {**summary, "input_metrics": list(input_metrics.values())}
    contents = writer.write_results(_list_metric_specs(summary))
    _write_report(directory, {"format_version": FORMAT_VERSION, **summary, **contents})


def _hash_runs(runs: Sequence[Run]) -> str:
    """Hash the runs' contents. Loading them also raises an `InputError` for a damaged one."""
    return compute_hash(
        [(run.summary, [table.to_csv() for table in run.tables.values()], list(run.array_files)) for run in runs]
    )


def redraw_run(run: Run, output_directory: Path | None = None) -> Run:
    """Draw the report of `run` again, in place or in a complete copy at `output_directory`."""
    identity = _hash_runs([run])
    if output_directory is None or output_directory.resolve() == run.path.resolve():
        with lock_directory(run.path):
            _write_report(RunDirectory(run.path), run.summary)
        return open_run(run.path)
    if output_directory.resolve().is_relative_to(run.path.resolve()):
        raise InputError(f"--out {output_directory} is inside the run {run.path}. Give a directory outside it.")
    with open_run_directory(output_directory, identity, {}, COMPARISON_CONFIG) as directory:
        ignored = shutil.ignore_patterns(LOCK_FILE, MARKER_FILE, SUMMARY_FILE)
        shutil.copytree(run.path, output_directory, ignore=ignored, copy_function=shutil.copyfile, dirs_exist_ok=True)
        _write_report(directory, run.summary)
    return open_run(output_directory)


def compare_runs(runs: Sequence[Run], output_directory: Path | None = None) -> Run:
    """Merge `runs` into a new run at `output_directory`, with paired differences where their stimuli match."""
    commands = sorted({run.summary["command"] for run in runs})
    if len(commands) != 1:
        raise InputError(f"Give runs of one command to compare, not of {' and '.join(commands) or 'none'}.")
    if not all("scores" in run.summary["tables"] for run in runs):
        raise InputError(f"Runs of `marrscope {commands[0]}` can be redrawn one at a time, but not compared.")
    runs = [replace(run, summary=_add_metric_specs(run.summary)) for run in runs]
    identity = _hash_runs(runs)
    path = output_directory or get_default_path(["report"], identity)
    with open_run_directory(path, identity, {}, COMPARISON_CONFIG) as directory:
        if not directory.is_finished:
            writer = ResultWriter(path)
            summary = {key: runs[0].summary[key] for key in ("command", "versions", "hardware")}
            summary |= {
                "tasks": list(dict.fromkeys(name for run in runs for name in run.summary["tasks"])),
                "quick": any(run.summary["quick"] for run in runs),
                "swept": merge_runs(runs, writer),
                "changed": sorted({name for run in runs for name in run.summary["changed"]}),
                "compared": [run.path.name for run in runs],
            }
            finalize_run(directory, writer, summary)
    return open_run(path)


def report_runs(runs: Sequence[str | Path | Run], out: str | Path | None = None) -> Run:
    """Redraw the one of `runs`, or compare several. `out` is the output directory, as for `api.report`."""
    opened_runs = [open_run(run.path if isinstance(run, Run) else run) for run in runs]
    output_directory = Path(out).expanduser() if out else None
    if len(opened_runs) == 1:
        return redraw_run(opened_runs[0], output_directory)
    return compare_runs(opened_runs, output_directory)
