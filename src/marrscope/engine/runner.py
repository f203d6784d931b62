"""Run a command: prepare its conditions, execute their jobs, aggregate the outputs and write the run directory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from torch import nn

from marrscope.config.grid import ConfigGrid, format_settings, get_hashed_settings
from marrscope.engine import executors
from marrscope.engine.conditions import Condition, prepare_condition
from marrscope.engine.control_caching import reuse_control_outputs
from marrscope.engine.jobs import Job
from marrscope.engine.local_executor import run_jobs
from marrscope.engine.provenance import describe_hardware, get_software_versions
from marrscope.engine.reporting import finalize_run
from marrscope.engine.task import ResourceCache
from marrscope.engine.worker import ConditionRequest
from marrscope.runs.artifact_cache import ArtifactCache
from marrscope.runs.result_writer import ResultWriter
from marrscope.runs.run import Run, open_run
from marrscope.runs.run_directory import DEFAULT_ROOT_DIRECTORY, RunDirectory, get_default_path, open_run_directory
from marrscope.training.distributed import get_rank, get_world_size
from marrscope.utils.devices import resolve_device
from marrscope.utils.hashing import compute_hash


@dataclass(frozen=True)
class Experiment:
    """A grid of conditions whose inputs have all been opened and validated."""

    grid: ConfigGrid
    conditions: Sequence[Condition]
    live_modules: Mapping[str, nn.Module]

    @property
    def config(self) -> Any:
        """The first condition's config, for the options that cannot be swept."""
        return self.conditions[0].config

    @cached_property
    def jobs(self) -> dict[str, Job]:
        """All jobs by key, each after its dependencies."""
        return {key: job for condition in self.conditions for key, job in condition.jobs.items()}

    @cached_property
    def identity(self) -> str:
        """Hash of everything that the results depend on. Job keys cover the models and the data."""
        task_versions = [(prepared.task.name, prepared.task.version) for prepared in self.conditions[0].tasks]
        conditions = [(get_hashed_settings(condition.config), list(condition.jobs)) for condition in self.conditions]
        return compute_hash(self.config.command, get_software_versions(), task_versions, conditions)


def prepare_experiment(
    grid: ConfigGrid, live_modules: Mapping[str, nn.Module] | None = None, resources: ResourceCache | None = None
) -> Experiment:
    """Open and validate the inputs of every condition.

    Args:
        grid: The command's options.
        live_modules: Modules passed from Python, by name.
        resources: Models and stimuli to share with other experiments.
    """
    live_modules = live_modules or {}
    resources = resources or ResourceCache()
    configs = grid.expand_conditions()
    conditions = [
        prepare_condition(config, live_modules, resources, index, len(configs)) for index, config in enumerate(configs)
    ]
    return Experiment(grid, conditions, live_modules)


def _get_output_path(experiment: Experiment, root_directory: Path) -> Path:
    config = experiment.config
    if config.out:
        return Path(config.out).expanduser()
    sources = [*getattr(config, "model", ()), getattr(config, "objects", None), getattr(config, "images", None)]
    words = [config.command, *(Path(source).name for source in sources if source)]
    if config.quick:
        words.append("quick")
    return get_default_path(words, experiment.identity, root_directory)


def is_experiment_finished(experiment: Experiment, root_directory: Path) -> bool:
    """Return whether `run_experiment` would find `experiment` finished under `root_directory`."""
    return RunDirectory(_get_output_path(experiment, root_directory)).is_finished


def _benefits_from_processes(experiment: Experiment) -> bool:
    """Return whether the experiment is a CPU sweep. Live modules stay in this process unless the caller says so."""
    config = experiment.config
    has_training = any(job.cost is not None for job in experiment.jobs.values())
    is_sweep = len(experiment.conditions) > 1 or (has_training and config.seeds > 1)
    return is_sweep and not experiment.live_modules and resolve_device(config.device).type == "cpu"


def _dispatch_jobs(experiment: Experiment, cache: ArtifactCache) -> None:
    """Run jobs in other processes, where the config asks for it or it saves time."""
    config = experiment.config
    if "workers" not in type(config).model_fields:
        return
    versions = get_software_versions()
    requests: dict[str, ConditionRequest] = {}
    for index, condition in enumerate(experiment.conditions):
        request = ConditionRequest(
            f"{experiment.identity}-{index}", condition.config, experiment.live_modules, versions
        )
        requests |= dict.fromkeys(condition.jobs, request)
    remote_jobs = {
        job: requests[key]
        for key, job in experiment.jobs.items()
        if not (job.runs_on_client or cache.has_artifact(key))
    }
    if config.scheduler:
        executors.run_on_cluster(remote_jobs, cache, config.scheduler)
        return
    default_count = executors.get_default_worker_count() if _benefits_from_processes(experiment) else 1
    worker_count = min(config.workers or default_count, len(remote_jobs))
    if worker_count > 1:
        executors.run_on_processes(remote_jobs, cache, worker_count)


def _execute_jobs(experiment: Experiment, cache: ArtifactCache) -> None:
    with reuse_control_outputs(experiment.conditions, cache):
        if get_world_size() > 1:
            executors.run_coordinator(experiment.jobs, cache)
        else:
            _dispatch_jobs(experiment, cache)
        run_jobs(experiment.jobs.values(), cache)


def describe_experiment(experiment: Experiment) -> dict[str, Any]:
    """Return the entries of `summary.json` that describe `experiment` rather than its results."""
    config = experiment.config
    return {
        "command": config.command,
        "tasks": list(config.task_names),
        "quick": config.quick,
        "swept": experiment.grid.swept_fields,
        "changed": experiment.grid.changed_fields,
        "versions": get_software_versions(),
        "hardware": describe_hardware(config.device),
    }


def _write_results(experiment: Experiment, directory: RunDirectory) -> None:
    summary = describe_experiment(experiment)
    has_explicit_sweep = bool(set(experiment.grid.swept_fields) - set(experiment.grid.implied_fields))
    writer = ResultWriter(directory.path)
    for index, condition in enumerate(experiment.conditions):
        writer.add_rows(
            "conditions", pd.DataFrame([format_settings(condition.config, condition.resolved_settings)]), index
        )
        writer.add_results(condition.describe_subjects(), index)
        for task in condition.tasks:
            results = task.aggregate_results(directory.cache)
            writer.add_results(results, index)
            if index == 0 and not has_explicit_sweep:
                summary |= results.summary
    finalize_run(directory, writer, summary)


def run_experiment(experiment: Experiment, root_directory: Path = DEFAULT_ROOT_DIRECTORY) -> Run:
    """Run or resume `experiment`, and return it finished. Without `--out`, it is written under `root_directory`."""
    if get_rank() > 0:
        executors.run_worker_loop(experiment.jobs)
    path = _get_output_path(experiment, root_directory)
    with open_run_directory(path, experiment.identity, get_software_versions(), experiment.grid.to_toml()) as directory:
        if not directory.is_finished:
            _execute_jobs(experiment, directory.cache)
            _write_results(experiment, directory)
        elif get_world_size() > 1:
            executors.run_coordinator({}, directory.cache)
    return open_run(path)
