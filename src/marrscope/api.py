"""Each command as a function.

Every function takes the command's options as keywords (see docs/settings.md; a list for an option runs a sweep), and
`config`, the path of a TOML file of options. A model is a name, a live `nn.Module` or a `{name: module}` dictionary.
Invalid input raises `InputError`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch.utils.data import Dataset

from marrscope.config.grid import ConfigGrid
from marrscope.config.shared import RunConfig
from marrscope.engine.option_validation import reject_unused_options
from marrscope.engine.registry import extend_config_type
from marrscope.engine.reporting import report_runs
from marrscope.engine.runner import prepare_experiment, run_experiment
from marrscope.engine.scoring import compute_scores
from marrscope.engine.stimulus_export import export_stimuli
from marrscope.errors import InputError
from marrscope.models.hub_loaders import is_timm_name
from marrscope.replication.config import ReplicateConfig
from marrscope.runs.run import Run, open_run
from marrscope.subjects.base import Subject, SubjectGroup
from marrscope.subjects.loading import ModelArgument, parse_model_arguments
from marrscope.subjects.template_matching.building import load_single_subject, read_recognizer
from marrscope.subjects.template_matching.recognizer import ObjectRecognizer
from marrscope.tasks.comparison.config import CompareConfig
from marrscope.tasks.examine.config import ExamineConfig, read_task_names
from marrscope.tasks.graphics_probe.config import CalibrateConfig, ProbeConfig
from marrscope.tasks.identification.config import IdentifyConfig
from marrscope.tasks.identification.enrollment import Enrollment
from marrscope.tasks.stimulus_export.config import RenderConfig
from marrscope.tasks.stimulus_export.dataset import create_dataset
from marrscope.tasks.view_generalization.config import ViewsConfig
from marrscope.tasks.view_planning.config import PlanConfig
from marrscope.utils.precision import reset_torch_modes

__all__ = [
    "InputError",
    "ObjectRecognizer",
    "Run",
    "build_recognizer",
    "calibrate",
    "compare",
    "dataset",
    "examine",
    "identify",
    "load_recognizer",
    "open_run",
    "plan",
    "probe",
    "render",
    "replicate",
    "report",
    "score",
    "views",
]

SCORE_TASK_NAMES = ("surface", "correspondence", "oddity", "views", "readout")
EXAMINE_ONLY_OPTIONS = ("out", "workers", "scheduler", "untrained_draws", "names", "groups", "export_stimuli")
RECOGNIZER_MODEL_OPTIONS = ("weights", "mean", "std", "normalization", "layer", "pool", "precision", "device")
ConfigFile = str | Path | None


def _load_grid(
    config_type: type[RunConfig],
    options: dict[str, Any],
    config_file: ConfigFile,
    allows_sweeps: bool = True,
    unsupported_reasons: Mapping[str, str] | None = None,
    live_models: Sequence[str] = (),
) -> ConfigGrid:
    if config_type.is_suite:
        config_type = extend_config_type(config_type, read_task_names(options, config_file))
    grid = ConfigGrid.load(config_type, options, config_file, live_models=live_models, is_library_model=is_timm_name)
    if grid.swept_fields and not allows_sweeps:
        raise InputError(f"This command takes one value of each setting, and {grid.swept_fields[0]} has several.")
    reject_unused_options(grid, options, config_file, unsupported_reasons)
    return grid


@reset_torch_modes
def _run_command(
    config_type: type[RunConfig],
    models: Sequence[ModelArgument],
    options: dict[str, Any],
    config_file: ConfigFile,
    allows_sweeps: bool = True,
) -> Run:
    live_modules = parse_model_arguments(models, options)
    grid = _load_grid(config_type, options, config_file, allows_sweeps, live_models=list(live_modules))
    if any(grid.values.get("export_stimuli", ())):
        return export_stimuli(grid, live_modules)
    return run_experiment(prepare_experiment(grid, live_modules))


def examine(*models: ModelArgument, config: ConfigFile = None, **options: Any) -> Run:
    """Measure how much 3D each of `models` knows, with the `config` file and `options` of `marrscope examine`."""
    return _run_command(ExamineConfig, models, options, config)


@reset_torch_modes
def score(model: ModelArgument, **options: Any) -> dict[str, float]:
    """Return the quick protocol's scores of `model`, by name, for use in a training loop.

    It fits no graphics probes and writes no files, and leaves the model and every random generator unchanged.
    `options` are those of `marrscope examine`.
    """
    options = {"quick": True, "tasks": SCORE_TASK_NAMES} | options
    live_modules = parse_model_arguments([model], options)
    unsupported_reasons = dict.fromkeys(EXAMINE_ONLY_OPTIONS, "score runs in this process, with no controls or files")
    grid = _load_grid(
        ExamineConfig,
        options,
        None,
        allows_sweeps=False,
        unsupported_reasons=unsupported_reasons,
        live_models=list(live_modules),
    )
    return compute_scores(grid.expand_conditions()[0], live_modules)


def views(*models: ModelArgument, config: ConfigFile = None, **options: Any) -> Run:
    """Test `models` on unseen views, with the `config` file and `options` of `marrscope views`."""
    return _run_command(ViewsConfig, models, options, config)


def probe(*models: ModelArgument, config: ConfigFile = None, **options: Any) -> Run:
    """Fit graphics probes to the layers of `models`, with the `config` file and `options` of `marrscope probe`."""
    return _run_command(ProbeConfig, models, options, config)


def calibrate(*, config: ConfigFile = None, **options: Any) -> Run:
    """Test the probes on stimuli of known stage, with the `config` file and `options` of `marrscope calibrate`."""
    return _run_command(CalibrateConfig, (), options, config)


def compare(*models: ModelArgument, config: ConfigFile = None, **options: Any) -> Run:
    """Put `models` beside people or recordings, with the `config` file and `options` of `marrscope compare`."""
    return _run_command(CompareConfig, models, options, config)


def plan(*models: ModelArgument, config: ConfigFile = None, **options: Any) -> Run:
    """Choose the views to capture for the one of `models`, with the `config` file and `options` of `marrscope plan`."""
    return _run_command(PlanConfig, models, options, config)


def identify(*models: ModelArgument, config: ConfigFile = None, **options: Any) -> Run:
    """Name the object in each photo by the one of `models`, with the `config` file and `options` of that command."""
    return _run_command(IdentifyConfig, models, options, config)


def _load_recognizer_model(
    model: ModelArgument, options: dict[str, Any], unsupported_reasons: Mapping[str, str]
) -> tuple[IdentifyConfig, SubjectGroup]:
    live_modules = parse_model_arguments([model], options)
    grid = _load_grid(
        IdentifyConfig,
        options,
        None,
        allows_sweeps=False,
        unsupported_reasons=unsupported_reasons,
        live_models=list(live_modules),
    )
    config = grid.expand_conditions()[0]
    return config, load_single_subject(config, live_modules)


@reset_torch_modes
def build_recognizer(model: ModelArgument, **options: Any) -> ObjectRecognizer:
    """Return the recognizer that `identify` builds from `model` and `options`, and write no files."""
    reasons = dict.fromkeys(("photos", "out", "workers", "scheduler"), "it applies to identify, not build_recognizer")
    config, group = _load_recognizer_model(model, options, reasons)
    return Enrollment(config, group.subjects[0], group.image_size).build_recognizer()


@reset_torch_modes
def load_recognizer(path: str | Path, model: ModelArgument, **options: Any) -> ObjectRecognizer:
    """Load a saved recognizer. Its file names no code to run, so the caller gives the model.

    Args:
        path: A file from `ObjectRecognizer.save`, or the `recognizer.safetensors` of an `identify` run.
        model: The model that it was built with.
        options: Any of `RECOGNIZER_MODEL_OPTIONS`, as when it was built.
    """
    saved_options = sorted(options.keys() & IdentifyConfig.model_fields.keys() - set(RECOGNIZER_MODEL_OPTIONS))
    if saved_options:
        raise InputError(f"load_recognizer takes only options of the model, not {saved_options[0]}. Omit it.")

    def load_subject(image_size: int) -> Subject:
        _, group = _load_recognizer_model(model, options | {"size": image_size}, {})
        return group.subjects[0]

    return read_recognizer(Path(path).expanduser(), load_subject)


def replicate(*claims: str, config: ConfigFile = None, **options: Any) -> Run:
    """Test the papers' `claims` (by default all), with the `config` file and `options` of `marrscope replicate`."""
    if claims:
        options["claims"] = claims
    return _run_command(ReplicateConfig, (), options, config, allows_sweeps=False)


def render(*, config: ConfigFile = None, **options: Any) -> Run:
    """Write `<object>/*.png` and `views.csv`, with the `config` file and `options` of `marrscope render`."""
    return _run_command(RenderConfig, (), options, config, allows_sweeps=False)


def dataset(*, config: ConfigFile = None, **options: Any) -> Dataset:
    """Return what `render` would write for `config` and `options`, as a `Dataset` that renders on demand."""
    unsupported_reasons = {"out": "dataset writes no files"}
    if options.get("device", "cpu") != "cpu":
        unsupported_reasons["device"] = "dataset renders on the CPU, which is safe in DataLoader workers"
    grid = _load_grid(RenderConfig, options, config, allows_sweeps=False, unsupported_reasons=unsupported_reasons)
    return create_dataset(grid.expand_conditions()[0])


def report(*runs: str | Path | Run, out: str | Path | None = None) -> Run:
    """Redraw one finished run, or compare several with paired differences.

    Args:
        runs: Runs, or the paths of their directories.
        out: Where to write. By default one run is redrawn in place, and a comparison goes under `runs/`.
    """
    return report_runs(runs, out)
