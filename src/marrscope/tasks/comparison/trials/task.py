"""The task of `compare --trials`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from marrscope.data.image_cache import resize_images
from marrscope.data.readers.response_tables import HumanResponses, read_mean_responses, read_responses
from marrscope.data.readers.trial_tables import TrialTable, read_trial_table
from marrscope.engine.jobs import Job
from marrscope.engine.sample_sheets import THUMBNAIL_SIZE, add_sample_sheet
from marrscope.engine.task import JobOutputs, TaskContext
from marrscope.errors import InputError, format_listing
from marrscope.metrics.confidence_intervals import Estimate
from marrscope.metrics.spec import MetricSpec
from marrscope.runs.task_results import TaskResults
from marrscope.subjects.base import Subject
from marrscope.tasks.comparison.base import REFERENCE_ROLE, ComparisonTask, assign_folds
from marrscope.tasks.comparison.config import TRIAL_TASK_NAME, CompareConfig
from marrscope.tasks.comparison.trials.human_scores import HumanGroup, JackknifeValues, correct_split_half
from marrscope.tasks.comparison.trials.metric_specs import (
    EMBEDDING_NAME,
    HUMAN_NAME,
    TrialMetrics,
    create_trial_metrics,
)
from marrscope.tasks.comparison.trials.model_scores import (
    FOLD_COUNT,
    MIN_ANSWER_COUNT,
    ConditionScorer,
    compute_threshold_credits,
    has_both_answers,
)
from marrscope.tasks.comparison.trials.report import DISAGREEMENT_FILE, TrialComparisonReport
from marrscope.tasks.comparison.trials.similarities import TrialEvidence, compute_trial_evidence
from marrscope.utils.hashing import compute_hash

MIN_TRIAL_COUNT = 4
DISAGREEMENTS_PER_DIRECTION = 4


@dataclass(frozen=True)
class _TrialCondition:
    name: str
    trial_indices: np.ndarray
    folds: np.ndarray
    people: HumanGroup
    metrics: TrialMetrics


def _load_responses(config: CompareConfig, table: TrialTable) -> HumanResponses:
    if config.responses is not None:
        return read_responses(Path(config.responses), table)
    no_counts = np.zeros((0, len(table.trials)))
    return read_mean_responses(table) or HumanResponses(no_counts, no_counts)


class TrialComparisonTask(TrialComparisonReport, ComparisonTask):
    """How does each model do on an experiment's trials, and are the trials that it finds hard those that people do?"""

    name = TRIAL_TASK_NAME
    allows_duplicate_images = True

    def __init__(self, config: CompareConfig, context: TaskContext) -> None:
        self.table = read_trial_table(config.source_path)
        self.responses = _load_responses(config, self.table)
        self.is_same = self.table.answers == 1 if self.table.kind == "same-different" else None
        self.conditions = self._create_conditions(config.seed)
        super().__init__(config, context, self.table.image_names, HUMAN_NAME)
        trials = [(trial.name, trial.condition, trial.images, trial.answer) for trial in self.table.trials]
        responses = [self.responses.correct_counts, self.responses.response_counts, self.responses.error_variances]
        self.fingerprint = compute_hash(self.stimuli.fingerprint, self.table.kind, trials, responses, config.seed)

    def _create_conditions(self, seed: int) -> list[_TrialCondition]:
        table = self.table
        groups = table.group_by_condition()
        small_conditions = [name for name, indices in groups.items() if len(indices) < MIN_TRIAL_COUNT]
        if small_conditions:
            raise InputError(
                f"{table.path}: these conditions have fewer than {MIN_TRIAL_COUNT} trials: "
                f"{format_listing(small_conditions)}. Merge them, or remove the column `condition`."
            )
        if self.is_same is not None and not has_both_answers(self.is_same):
            raise InputError(f"{table.path} needs {MIN_ANSWER_COUNT} trials of each answer, same and different.")
        conditions: list[_TrialCondition] = []
        for name, indices in groups.items():
            is_same = None if self.is_same is None else self.is_same[indices]
            folds = assign_folds(table.answers[indices], FOLD_COUNT, seed)
            people = HumanGroup(self.responses.select_trials(indices), is_same)
            metrics = create_trial_metrics(name, is_headline=not conditions)
            conditions.append(_TrialCondition(name, indices, folds, people, metrics))
        return conditions

    @property
    def protocol(self) -> str:
        """The `protocol` column. Runs are paired only while it stays the same."""
        return (
            f"{len(self.table.trials):,} {self.table.kind} trials; {self.stimuli.description}; "
            f"{self.context.image_size} px; cosine similarity; trials {self.fingerprint[:8]}"
        )

    def create_jobs(self, subject: Subject) -> dict[str, Job]:
        """Return the job that shows every trial to `subject`."""
        layers = list(subject.select_layers(self.config.layers))
        label = f"{subject.name}: trials{self.context.progress_suffix}"
        key = compute_hash(self.name, self.version, subject.fingerprint, layers, self.fingerprint)
        job = Job(key, lambda _context: vars(compute_trial_evidence(subject, layers, self.stimuli, self.table, label)))
        return {"evidence": job}

    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        """Return each condition's scores for people and for every subject, from the job `outputs`."""
        results = TaskResults(notes=list(self.responses.notes))
        add_sample_sheet(results, self.stimuli, self.context.image_size)
        if len(self.responses.response_counts):
            results.add_rows("models", {"model": HUMAN_NAME, "role": REFERENCE_ROLE})
        for condition in self.conditions:
            results.declare_metrics(*vars(condition.metrics).values())
            self._record_people(results, condition)
        for subject in outputs.subjects:
            evidence = TrialEvidence(**outputs.load_output(subject, "evidence"))
            scorers = [self._create_scorer(results, evidence, condition) for condition in self.conditions]
            for condition, scorer in zip(self.conditions, scorers, strict=True):
                self._record_scores(results, subject, condition, scorer)
            self._record_trials(results, subject, scorers)
        return results

    def _add_score(self, results: TaskResults, model: str, metric: MetricSpec, estimate: Estimate | None) -> None:
        if estimate is not None and np.isfinite(estimate.value):
            results.add_score(model, metric, [estimate], self.protocol)

    def _record_people(self, results: TaskResults, condition: _TrialCondition) -> None:
        people = condition.people
        participant_count = people.participant_count if self.config.responses else None
        row = {"kind": self.table.kind, "trials": len(condition.trial_indices), "participants": participant_count}
        results.add_rows("trial_conditions", row, trial_condition=condition.name)
        if not people.participant_count:
            return
        self._add_score(results, HUMAN_NAME, condition.metrics.accuracy, people.estimate_accuracy())
        split_half = people.compute_split_half(self.config.seed)
        if split_half is None or not np.isfinite(split_half.over_trials[0]):
            results.add_notes(f"The condition {condition.name} has no noise ceiling: it has too few varying responses.")
            return
        corrected = JackknifeValues(*map(correct_split_half, vars(split_half).values()))
        self._add_score(results, HUMAN_NAME, condition.metrics.noise_ceiling, split_half.to_estimate())
        self._add_score(results, HUMAN_NAME, condition.metrics.corrected_noise_ceiling, corrected.to_estimate())

    def _create_scorer(
        self, results: TaskResults, evidence: TrialEvidence, condition: _TrialCondition
    ) -> ConditionScorer:
        selected = evidence.select_trials(condition.trial_indices)
        is_same = condition.people.is_same
        if is_same is not None and has_both_answers(is_same):
            selected = replace(selected, credits=compute_threshold_credits(selected.signals, is_same, condition.folds))
        elif self.is_same is not None:
            results.add_notes(f"{condition.name} has trials of one answer, so its threshold is that of all trials.")
            folds = assign_folds(self.table.answers, FOLD_COUNT, self.config.seed)
            credits = compute_threshold_credits(evidence.signals, self.is_same, folds)
            selected = replace(selected, credits=credits[:, condition.trial_indices])
        return ConditionScorer(selected, condition.folds, condition.people)

    def _record_scores(
        self, results: TaskResults, subject: Subject, condition: _TrialCondition, scorer: ConditionScorer
    ) -> None:
        metrics = condition.metrics
        estimates = {
            metrics.accuracy: scorer.estimate_accuracy(0),
            metrics.auc: scorer.estimate_auc(0),
            metrics.best_layer_accuracy: scorer.estimate_best_layer_accuracy(),
            metrics.human_correlation: scorer.estimate_correlation(0),
            metrics.partial_correlation: scorer.estimate_partial_correlation(0),
            metrics.best_layer_correlation: scorer.estimate_best_layer_correlation(),
        }
        for metric, estimate in estimates.items():
            self._add_score(results, subject.name, metric, estimate)
        layers = [(EMBEDDING_NAME, np.nan), *subject.select_layers(self.config.layers).items()]
        rows = []
        for index, (layer, depth) in enumerate(layers):
            row = {"layer": layer, "depth": depth}
            for column, metric, estimate in (
                ("accuracy", metrics.accuracy, scorer.estimate_accuracy(index)),
                ("auc", metrics.auc, scorer.estimate_auc(index)),
                ("human_correlation", metrics.human_correlation, scorer.estimate_correlation(index)),
            ):
                interval = (np.nan,) * 3 if estimate is None else estimate.compute_interval(*metric.bounds)
                row |= dict(zip((column, f"{column}_low", f"{column}_high"), interval, strict=True))
            rows.append(row)
        results.add_rows("trial_layers", pd.DataFrame(rows), model=subject.name, trial_condition=condition.name)

    def _record_trials(self, results: TaskResults, subject: Subject, scorers: Sequence[ConditionScorer]) -> None:
        """Record the embedding's answer on each trial, and thumbnails where it disagrees most with people."""
        trials = self.table.trials
        rows = pd.DataFrame(
            {
                "trial": [trial.name for trial in trials],
                "trial_condition": [trial.condition for trial in trials],
                "answer": [trial.option_labels[trial.answer][0] for trial in trials],
            }
        )
        # The pooled condition is first, so that each trial keeps the values of its own condition.
        for condition, scorer in zip(self.conditions, scorers, strict=True):
            for column, values in _describe_trials(scorer).items():
                rows.loc[condition.trial_indices, column] = values
        if subject.role == "model" and "disagreement" in rows:
            ordered = rows["disagreement"].dropna().sort_values(kind="stable").index
            count = min(DISAGREEMENTS_PER_DIRECTION, len(ordered) // 2)
            for number, trial_index in enumerate([*ordered[:count], *ordered[::-1][:count]]):
                rows.loc[trial_index, "example"] = number
                results.add_array(DISAGREEMENT_FILE, subject.name, number, values=self._load_thumbnails(trial_index))
        results.add_rows("trials", rows, model=subject.name)

    def _load_thumbnails(self, trial_index: int) -> np.ndarray:
        indices = pd.Index(self.table.image_names).get_indexer(self.table.trials[trial_index].images)
        return resize_images(self.stimuli.load_images(indices, self.context.image_size), THUMBNAIL_SIZE).numpy()


def _describe_trials(scorer: ConditionScorer) -> dict[str, np.ndarray]:
    """Return the numeric columns of `trials.csv`, each `[T]`."""
    signals = scorer.evidence.signals[0]
    columns = {"signal": signals, "correct": scorer.evidence.credits[0]}
    people = scorer.people
    if not people.participant_count:
        return columns
    has_response = people.weights[0] > 0
    columns["human_accuracy"] = np.where(has_response, people.accuracy[0], np.nan)
    columns["human_share"] = np.where(has_response, people.shares[0], np.nan)
    model_ranks = rankdata(np.where(has_response, signals, np.nan), nan_policy="omit")
    human_ranks = rankdata(columns["human_share"], nan_policy="omit")
    direction = 1 if people.is_same is None else np.where(people.is_same, 1, -1)
    columns["disagreement"] = direction * (model_ranks - human_ranks) / has_response.sum()
    return columns
