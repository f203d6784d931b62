"""The interface that every task implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Self, TypeVar

from torch import nn

from marrscope.config.shared import RunConfig
from marrscope.data.stimulus_set import StimulusSelection
from marrscope.engine.jobs import Arrays, Job
from marrscope.report.task_report import TaskReport
from marrscope.runs.artifact_cache import ArtifactCache
from marrscope.runs.task_results import TaskResults
from marrscope.subjects.base import Capability, Subject, SubjectGroup

ConfigT = TypeVar("ConfigT", bound=RunConfig)
ResourceT = TypeVar("ResourceT")


class ResourceCache:
    """Models and stimuli that are opened once for all the tasks and conditions of a run."""

    def __init__(self) -> None:
        self._resources: dict[Hashable, Any] = {}

    def get_or_create(self, key: Hashable, create_resource: Callable[[], ResourceT]) -> ResourceT:
        """Return the resource stored under `key`, calling `create_resource` if there is none."""
        if key not in self._resources:
            self._resources[key] = create_resource()
        return self._resources[key]


@dataclass(frozen=True)
class TaskContext:
    """What a task knows about its condition besides the config.

    Attributes:
        image_size: Side length in pixels that all subjects share; 0 for a command without subjects.
        condition_index: Position in the sweep, for the names of result files.
        progress_suffix: Text that identifies the condition in progress messages; empty without a sweep.
    """

    image_size: int
    condition_index: int = 0
    progress_suffix: str = ""
    resources: ResourceCache = field(default_factory=ResourceCache)


@dataclass(frozen=True)
class JobOutputs:
    """The outputs of one task's jobs, loaded on demand.

    Attributes:
        subjects: The result of `Task.select_subjects`.
    """

    subjects: Sequence[Subject]
    subject_jobs: Mapping[str, Mapping[Any, Job]]
    shared_jobs: Mapping[Any, Job]
    cache: ArtifactCache

    def load_output(self, subject: Subject, label: Hashable) -> Arrays:
        """Return the output of the job that `Task.create_jobs(subject)` listed under `label`."""
        return self.cache.load_arrays(self.subject_jobs[subject.name][label].key)

    def load_shared_output(self, label: Hashable) -> Arrays:
        """Return the output of the job that `Task.create_shared_jobs()` listed under `label`."""
        return self.cache.load_arrays(self.shared_jobs[label].key)


class Task(TaskReport, ABC, Generic[ConfigT]):
    """One kind of measurement. Register a subclass under the entry-point group `marrscope.tasks`.

    The constructor opens and validates the stimuli and does no long computation. The runner creates one instance for
    each condition, in the client process and again in each worker. `TaskReport` declares its scores and report.

    Attributes:
        name: The entry point's name, and the value for `examine --tasks`.
        version: Increment it when a change alters the results.
        config_type: The task's options.
        required_capabilities: Checked for every subject before any job runs.
        requires_spatial_layers: Whether `examine` omits the subjects that have only vectors, with a note.
        runs_in_examine: Whether `examine --tasks` accepts the task.
        uses_quick_image_size: Whether `examine --quick` may reduce the image size for the task.
        caches_controls: Whether `examine` keeps the shared jobs' and controls' outputs in the user cache. Those jobs
            must write no files, and `version` must change whenever their results do.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    config_type: ClassVar[type[RunConfig]] = RunConfig
    required_capabilities: ClassVar[frozenset[Capability]] = frozenset()
    requires_spatial_layers: ClassVar[bool] = False
    runs_in_examine: ClassVar[bool] = True
    uses_quick_image_size: ClassVar[bool] = True
    caches_controls: ClassVar[bool] = False

    def __init__(self, config: ConfigT, context: TaskContext) -> None:
        self.config = config
        self.context = context

    @classmethod
    def create_for_examine(cls, config: Any, context: TaskContext) -> Self:
        """Return the task as a part of `examine`, whose `config` has the options of all its tasks."""
        return cls(config, context)

    @classmethod
    def load_subjects(
        cls, config: ConfigT, live_modules: Mapping[str, nn.Module], resources: ResourceCache
    ) -> SubjectGroup:
        """Load the subjects when the task runs as its own command. `examine` loads them for all of its tasks.

        Args:
            config: The condition's options.
            live_modules: Modules passed from Python, by name.
            resources: Shared with the run's other conditions.
        """
        return SubjectGroup((), 0)

    @property
    def resolved_settings(self) -> dict[str, Any]:
        """Values that the inputs determined, such as the number of objects, for `conditions.csv`."""
        return {}

    def select_subjects(self, subjects: Sequence[Subject]) -> list[Subject]:
        """Return the subjects to measure: `subjects`, validated for these stimuli, plus the task's own controls."""
        return list(subjects)

    def list_stimuli(self) -> Sequence[StimulusSelection]:
        """Return every image that the task shows to a frozen subject, for `--export-stimuli` and stored features."""
        return ()

    def create_shared_jobs(self) -> Mapping[Any, Job]:
        """Return the jobs that depend on no subject, each under a label of the task's choice."""
        return {}

    def create_jobs(self, subject: Subject) -> Mapping[Any, Job]:
        """Return all the work for `subject`, each job under a label of the task's choice."""
        return {}

    @abstractmethod
    def aggregate_results(self, outputs: JobOutputs) -> TaskResults:
        """Turn job `outputs` into scores and tables, without side effects."""
