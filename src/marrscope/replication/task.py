"""`marrscope replicate`: run the studies that the selected claims need, and evaluate the claims."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from marrscope import progress
from marrscope.engine.jobs import Arrays, Job, JobContext
from marrscope.engine.runner import Experiment, is_experiment_finished, prepare_experiment, run_experiment
from marrscope.engine.task import JobOutputs, Task, TaskContext
from marrscope.replication.claims import CLAIMS
from marrscope.replication.config import ReplicateConfig
from marrscope.replication.experiment_configs import build_study_grid
from marrscope.replication.recipe_ablation import build_ablation_table
from marrscope.replication.report import ReplicationReport
from marrscope.replication.study_results import StudyResults, serialize_study
from marrscope.replication.study_selection import (
    SHARED_VARIANT,
    StudyKey,
    is_study_redundant,
    list_ablation_keys,
    list_preceding_keys,
    list_study_keys,
    list_variants,
    select_claim_studies,
)
from marrscope.replication.threshold_checks import Claim, Studies, decide_outcome
from marrscope.runs.task_results import TaskResults
from marrscope.utils.hashing import compute_hash


def estimate_training_seconds(experiments: list[Experiment]) -> float:
    """Extrapolate the training time of `experiments`, in one process, from a few timed steps of each."""
    total_seconds = 0.0
    with progress.track_progress("Timing a few steps of each study", len(experiments)) as advance:
        for experiment in experiments:
            costs = [job.cost for job in experiment.jobs.values() if job.cost is not None]
            total_seconds += costs[0].measure_seconds_per_step() * sum(cost.step_count for cost in costs)
            advance(1)
    return total_seconds


def _parse_studies(outputs: Mapping[StudyKey, Arrays]) -> dict[StudyKey, StudyResults]:
    """Parse the `outputs` of study jobs, omitting those of skipped studies, which are empty."""
    return {key: StudyResults.from_arrays(arrays) for key, arrays in outputs.items() if arrays}


class ReplicationTask(ReplicationReport, Task[ReplicateConfig]):
    """Tests the papers' claims. The constructor validates the inputs of every study, before any of them runs."""

    name = "replicate"
    version = 3
    config_type = ReplicateConfig
    runs_in_examine = False

    def __init__(self, config: ReplicateConfig, context: TaskContext) -> None:
        super().__init__(config, context)
        self.claims = [CLAIMS[name] for name in config.claim_names]
        self.experiments = {
            key: prepare_experiment(build_study_grid(*key, config), resources=context.resources)
            for key in list_study_keys(config)
        }
        self._is_time_estimate_pending = not config.quick

    def create_shared_jobs(self) -> Mapping[StudyKey, Job]:
        """Return one job for each study."""
        jobs: dict[StudyKey, Job] = {}
        for key, experiment in self.experiments.items():
            preceding_jobs = {other: jobs[other] for other in list_preceding_keys(key, self.config)}
            jobs[key] = Job(
                compute_hash(
                    self.name, self.version, experiment.identity, [job.key for job in preceding_jobs.values()]
                ),
                partial(self._run_study, key, preceding_jobs),
                tuple(preceding_jobs.values()),
                runs_on_client=True,
            )
        return jobs

    def _log_time_estimate(self, root_directory: Path) -> None:
        unfinished = [study for study in self.experiments.values() if not is_experiment_finished(study, root_directory)]
        if unfinished:
            hours = estimate_training_seconds(unfinished) / 3600
            progress.log_message(f"At the measured speed, the studies take about {hours:,.1f} hours in one process.")

    def _run_study(self, key: StudyKey, preceding_jobs: Mapping[StudyKey, Job], context: JobContext) -> dict[str, Any]:
        studies = _parse_studies({other: context.load_output(job) for other, job in preceding_jobs.items()})
        if is_study_redundant(key, self.config, {other: study.tables for other, study in studies.items()}):
            return {}
        root_directory = Path(self.config.studies).expanduser()
        if self._is_time_estimate_pending:
            self._is_time_estimate_pending = False
            self._log_time_estimate(root_directory)
        title = key.name if key.variant == SHARED_VARIANT else f"{key.name}, {key.variant}"
        progress.log_message(f"Study {list(self.experiments).index(key) + 1} of {len(self.experiments)}: {title}")
        return serialize_study(run_experiment(self.experiments[key], root_directory))

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        """Record every check and outcome, and the data for the figures, from the studies' `outputs`."""
        results = TaskResults()
        self._record_notes(results)
        studies = _parse_studies({key: outputs.load_shared_output(key) for key in self.experiments})
        tables = {key: study.tables for key, study in studies.items()}
        if skipped_names := [key.name for key in self.experiments if key not in studies]:
            results.add_notes(
                f"--fail-fast skipped studies whose claims had already failed: {', '.join(skipped_names)}."
            )
        for key, study in studies.items():
            self._record_study(results, key, study)
        for claim in self.claims:
            for variant in list_variants(claim, self.config):
                self._record_claim(results, claim, variant, select_claim_studies(claim, variant, tables))
        if ablation_studies := {key.name: tables[key] for key in list_ablation_keys(self.config)}:
            results.add_rows("ablation", build_ablation_table(ablation_studies))
        return results

    def _record_notes(self, results: TaskResults) -> None:
        if self.config.quick:
            results.add_notes("A quick run trains each study for only a few steps, so every claim is inconclusive.")
        elif self.config.scale == "small":
            results.add_notes(
                "These are narrow networks, briefly trained on small images of few objects. A claim that fails here "
                "has failed at this scale, which does not refute it."
            )
        if not self.config.claims and not self.config.chairs:
            results.add_notes("The claim about chairs is omitted: it requires --chairs DIRECTORY.")

    def _record_study(self, results: TaskResults, key: StudyKey, study: StudyResults) -> None:
        row = {"folder": study.directory_name, "protocol": study.tables["scores"]["protocol"].iloc[0]}
        results.add_rows("studies", row, study=key.name, variant=key.variant)
        tables = study.summarize_views(key.name) if key.command == "views" else study.summarize_probes()
        for table_name, table in tables.items():
            results.add_rows(table_name, table, study=key.name, variant=key.variant)

    def _record_claim(self, results: TaskResults, claim: Claim, variant: str, studies: Studies) -> None:
        checks = list(claim.compute_checks(studies, variant))
        decision = decide_outcome(checks)
        scale = "quick" if self.config.quick else self.config.scale
        claim_row = decision.deciding_check.to_row() | {
            "outcome": "inconclusive" if self.config.quick else decision.outcome,
            "statement": claim.statement,
            "studies": " ".join(studies),
        }
        results.add_rows("claims", claim_row, claim=claim.name, variant=variant, scale=scale)
        for check in checks:
            results.add_rows("checks", check.to_row(), claim=claim.name, variant=variant, scale=scale)
