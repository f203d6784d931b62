"""The jobs that test a subject on one dataset, with or without training it first."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np

from marrscope.engine.jobs import Arrays, Job, JobContext, JobCostEstimate
from marrscope.models.serialization import serialize_model
from marrscope.subjects.base import Capability, Subject
from marrscope.tasks.view_generalization.classifier_training import TrainingRecipe, train_classifier
from marrscope.tasks.view_generalization.evaluation import TrialOutcomes, run_trials
from marrscope.tasks.view_generalization.results import RecognitionResults
from marrscope.tasks.view_generalization.ten_way_accuracy import compute_ten_way_accuracy
from marrscope.tasks.view_generalization.view_dataset import ViewDataset
from marrscope.utils.hashing import compute_hash

# Without a network, fewer comparisons than this finish before a worker process would have started.
MIN_WORKER_COMPARISONS = 100_000_000
TRIALS_PER_TRAINING_SAMPLE = 3  # a forward pass costs about a third of a training step


@dataclass(frozen=True)
class SeedJobs:
    """The jobs of one subject on one seed's `dataset`.

    Attributes:
        trial_job: Its output holds `TrialOutcomes` and, after training, `losses`, `model` and `ten_way_accuracy`.
        baseline_job: Trains a second network on a single view, which gives a trained network its tuning curve.
    """

    dataset: ViewDataset
    trial_job: Job
    baseline_job: Job | None = None

    @property
    def jobs(self) -> tuple[Job, ...]:
        """The trial job, and the baseline job if there is one."""
        if self.baseline_job is None:
            return (self.trial_job,)
        return (self.trial_job, self.baseline_job)

    def load_results(self, load_output: Callable[[Job], Arrays]) -> RecognitionResults:
        """Combine the outputs of the finished jobs, which `load_output` reads."""
        output = load_output(self.trial_job)
        trials = TrialOutcomes.from_arrays(output)
        if self.baseline_job is not None:
            baseline_trials = TrialOutcomes.from_arrays(load_output(self.baseline_job))
            trials = replace(
                trials,
                tuning_correct_counts=baseline_trials.tuning_correct_counts,
                tuning_trial_counts=baseline_trials.tuning_trial_counts,
            )
        return RecognitionResults(self.dataset.split, trials, output.get("ten_way_accuracy"))


def evaluate_frozen_subject(
    subject: Subject,
    dataset: ViewDataset,
    progress_label: str,
    vertex_noise: float = 0.0,
    view_mask: np.ndarray | None = None,
) -> TrialOutcomes:
    """Fit a subject's recognizer to the training views, and test it.

    Args:
        subject: Any subject with `Capability.RECOGNIZER`.
        dataset: The objects and views.
        progress_label: Text of the progress bars.
        vertex_noise: As in `RecognitionProblem`.
        view_mask: Bool `[V]`: test only these views. None tests all.
    """
    problem = replace(dataset.problem, vertex_noise=vertex_noise, progress_label=progress_label)
    return run_trials(subject.fit_recognizer(problem), dataset.split, progress_label, view_mask=view_mask)


def create_frozen_jobs(
    subject: Subject, dataset: ViewDataset, progress_label: str, vertex_noise: float, view_mask: np.ndarray | None
) -> SeedJobs:
    """Return `evaluate_frozen_subject`, with the same arguments, as a job."""
    split = dataset.split
    comparison_count = len(split.test_object_indices) * len(split.views) * split.object_count
    reconstructs = Capability.RECONSTRUCTIONS in subject.capabilities
    mask_fingerprint = dataset.mask_fingerprint if reconstructs else None
    is_cheap = Capability.WEIGHTS not in subject.capabilities and comparison_count < MIN_WORKER_COMPARISONS

    def test_subject(_context: JobContext) -> Arrays:
        return evaluate_frozen_subject(subject, dataset, progress_label, vertex_noise, view_mask).to_arrays()

    inputs = (subject.fingerprint, dataset.fingerprint, dataset.seed, vertex_noise, view_mask, mask_fingerprint)
    job = Job(compute_hash("views", *inputs), test_subject, runs_on_client=is_cheap)
    return SeedJobs(dataset, job)


def _create_training_job(
    subject: Subject, dataset: ViewDataset, recipe: TrainingRecipe, progress_label: str, *, is_baseline: bool
) -> Job:
    extractor = subject.get_feature_extractor()
    split = dataset.split
    optimizer_config = recipe.create_optimizer_config(split.train_view_indices.size)

    def train_and_test(context: JobContext) -> Arrays:
        classifier = train_classifier(extractor, dataset, recipe, progress_label, context.checkpoint_path)
        trials = run_trials(classifier.recognizer, split, f"{progress_label}, testing", is_single_view=is_baseline)
        if is_baseline:
            return trials.to_arrays()
        model = np.frombuffer(serialize_model(classifier.extractor, subject.source), np.uint8)
        ten_way_accuracy = compute_ten_way_accuracy(classifier.compute_logits, split, extractor.batch_size)
        return trials.to_arrays() | {"losses": classifier.losses, "model": model, "ten_way_accuracy": ten_way_accuracy}

    def run_timing_steps(step_count: int) -> None:
        train_classifier(extractor, dataset, replace(recipe, step_count=step_count, hull_fraction=0.0), "Timing")

    key = compute_hash(
        "baseline" if is_baseline else "trained",
        subject.fingerprint,
        dataset.fingerprint,
        dataset.seed,
        recipe.from_scratch,
        recipe.batch_size,
        recipe.hull_fraction,
        asdict(optimizer_config),
    )
    trial_count = len(split.test_object_indices) * len(split.views)
    test_step_count = trial_count / (TRIALS_PER_TRAINING_SAMPLE * recipe.batch_size)
    cost = JobCostEstimate(optimizer_config.step_count + test_step_count, run_timing_steps)
    return Job(key, train_and_test, cost=cost)


def create_training_jobs(
    subject: Subject, dataset: ViewDataset, recipe: TrainingRecipe, progress_label: str, *, with_baseline: bool
) -> SeedJobs:
    """Return the jobs that train a subject's network and test it on all views.

    Args:
        subject: Any subject with `Capability.WEIGHTS`.
        dataset: The objects and views.
        recipe: How to train.
        progress_label: Prefix of the progress bars.
        with_baseline: Also train on a single view, if the training views lie on one axis. That job's key does not
            depend on the training views, so a sweep over them runs it once.
    """
    recipe = recipe.resolve_learning_rate(subject.get_feature_extractor(), subject.source)
    trial_job = _create_training_job(subject, dataset, recipe, progress_label, is_baseline=False)
    if not (with_baseline and dataset.split.has_single_train_axis):
        return SeedJobs(dataset, trial_job)
    single_view_dataset = replace(dataset, split=dataset.split.create_single_view_split())
    baseline_label = f"{progress_label}, baseline"
    baseline_recipe = replace(recipe, hull_fraction=0.0)
    baseline_job = _create_training_job(subject, single_view_dataset, baseline_recipe, baseline_label, is_baseline=True)
    return SeedJobs(dataset, trial_job, baseline_job)
