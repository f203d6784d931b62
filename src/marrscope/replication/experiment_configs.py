"""The options of each study. A study is one `views` or `probe` run, and several claims may share it."""

from typing import Any

from marrscope.config.grid import ConfigGrid
from marrscope.models.architectures.probe_backbones import ARCHITECTURES
from marrscope.replication.config import TWO_VIEW_SUFFIX, ReplicateConfig
from marrscope.tasks.graphics_probe.config import ProbeConfig
from marrscope.tasks.view_generalization.config import ViewsConfig

Options = dict[str, Any]  # a list is a sweep; a tuple is one value


VIEW_SEED_COUNT = 3
PROBE_SEED_COUNT = 4  # the fewest with which a unanimous result decides a majority
WINT_SEED_COUNT = 10  # a level's view index has a standard deviation of 0.2 between seeds
# As published at small scale, a study whose effect may lie near its threshold has more seeds. With two views that is
# the rule, and such networks are the cheapest.
PUBLISHED_SEED_COUNTS = {
    "even": 4,
    "even-two-views": 20,
    "coordinate-image": 4,
    "coordinate-image-two-views": 10,
    "chairs": 4,
    "chairs-two-views": 20,
    "vgg": 5,
    "vgg-two-views": 16,
    "vit": 5,
    "vit-two-views": 8,
    "backgrounds-two-views": 8,
    "roll": 5,
    "wide": 8,
    "four-views": 4,
    "one-view": 4,
}
EPOCH_COUNT = 300
SMALL_EPOCH_COUNT = 100
PAPER_VIEW_COUNTS = [1, 3, 4, 6, 12]  # and 2, in a study of its own
PAPER_CLASS_COUNTS = [10, 100, 1000, 10_000]
CONTROLLED_STEP_COUNT = 70_500  # the length of the paper's run with 3 views
SMALL_VIT = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"

# What replaces the recipe's values at small scale. Backgrounds and roll slow a small network's learning. They and the
# ViT need the paper's learning rate divided as their batch size is. A claim's premise tests whether training sufficed.
SMALL_RECIPE_OVERRIDES: dict[tuple[str, str], Options] = {
    ("coordinate-array", "published"): {"epochs": EPOCH_COUNT},
    ("backgrounds", "published"): {"epochs": 800, "rate": 0.025},
    ("roll", "published"): {"epochs": 800, "rate": 0.025},
    ("vit", "published"): {"rate": 0.0025},
    ("classes", "published"): {"epochs": 60},
    ("one-view", "published"): {"epochs": [100, 350]},  # 200 steps, and the 700 of `four-views`
    ("backgrounds", "controlled"): {"steps": 1600},
    ("roll", "controlled"): {"steps": 3200},
    ("classes", "controlled"): {"steps": 3200, "classes": PAPER_CLASS_COUNTS[1:-1]},
}

_QUICK_VIEW_OPTIONS: Options = {"steps": 5, "epochs": None, "tested": 6, "pair_step": 90, "seeds": VIEW_SEED_COUNT}
_QUICK_PROBE_OPTIONS: Options = {"steps": 8, "batch": 2, "count": 100, "probe_steps": 10, "seeds": 2}
_INHERITED_FIELDS = ("seed", "device", "quick", "workers", "scheduler")


def _get_recipe_options(variant: str, is_small: bool) -> Options:
    if variant == "published":  # a fixed number of epochs gives more steps to conditions with more views or classes
        return {"recipe": "paper", "flips": True, "epochs": SMALL_EPOCH_COUNT if is_small else EPOCH_COUNT}
    if is_small:  # the default recipe has no flips and a fixed number of steps
        return {}
    return {"recipe": "paper", "flips": False, "steps": CONTROLLED_STEP_COUNT}


def _get_paper_scale_options(config: ReplicateConfig) -> dict[str, Options]:
    """Return the options of each `views` study, apart from its training recipe."""
    common: Options = {"model": "resnet18", "mean": 0, "std": 1, "step": 1, "pair_step": 10, "classes": 10_000}
    sweep = common | {"views": PAPER_VIEW_COUNTS}
    single = common | {"baseline": False}
    return {
        "even": sweep,
        "fewer-classes": single | {"views": sorted([2, *PAPER_VIEW_COUNTS]), "classes": PAPER_CLASS_COUNTS[:-1]},
        "between": single | {"angles": [(-15, 15), (-30, 30)]},
        "coordinate-image": sweep | {"classes": 1000, "representation": "coordinate-image"},
        "coordinate-array": sweep | {"classes": 1000, "model": "mlp", "mean": None, "std": None},
        "chairs": sweep | {"objects": config.chairs, "classes": None, "up": config.up},
        "vgg": sweep | {"model": "vgg11_bn"},
        "vit": sweep | {"model": "google/vit-base-patch16-224", "train": False, "finetune": True},
        "roll": single | {"views": 12, "roll": [0, 180]},
        "classes": single | {"angles": (-60, 0, 60), "classes": PAPER_CLASS_COUNTS},
        "narrow": single | {"span": 30, "views": [2, 3, 5, 21]},
        "wide": single | {"span": 90, "views": [3, 7]},
        "backgrounds": sweep | {"backgrounds": config.backgrounds},
        "four-views": single | {"views": 4, "flips": [True, False]},
        "one-view": single | {"views": 1, "flips": [True, False], "epochs": [EPOCH_COUNT, 4 * EPOCH_COUNT]},
    }


def _get_small_scale_overrides(study_name: str, variant: str) -> Options:
    """Return what `--scale small` changes in the options of a `views` study."""
    common: Options = {"model": "small-cnn", "mean": None, "std": None, "step": 15, "pair_step": 0}
    common |= {"size": 32, "classes": 128, "batch": 64}
    six_views: Options = {"views": 6, "pair_step": 60}
    four_views: Options = {"views": 4, "pair_step": 60}
    ablation: Options = {"size": 48, "classes": 200, "batch": 128}
    study_overrides: dict[str, Options] = {
        "even": {"pair_step": 45},
        "fewer-classes": {"views": [2, 4, 12], "classes": [12, 50]},
        "coordinate-image": six_views,
        "coordinate-array": four_views | {"model": "mlp", "size": None, "classes": 1000, "batch": 128},
        "chairs": six_views | {"classes": None, "batch": 32},
        "vgg": six_views | {"model": "small-vgg", "batch": 32},
        "vit": four_views | {"model": SMALL_VIT, "size": 48, "classes": 64, "batch": 32},
        "roll": {"views": 4, "classes": 32, "batch": 32},
        "classes": {"classes": PAPER_CLASS_COUNTS[1:]},
        "narrow": {"views": 13},
        "wide": {"views": 7},
        "backgrounds": four_views | {"size": 48, "classes": 32, "batch": 32},
        "four-views": ablation,
        "one-view": ablation,
    }
    return common | study_overrides.get(study_name, {}) | SMALL_RECIPE_OVERRIDES.get((study_name, variant), {})


def _get_view_study_options(study_name: str, variant: str, config: ReplicateConfig) -> Options:
    is_small = config.scale == "small"
    base_name = study_name.removesuffix(TWO_VIEW_SUFFIX)
    options: Options = {"train": True, "seeds": VIEW_SEED_COUNT}
    options |= _get_recipe_options(variant, is_small) | _get_paper_scale_options(config)[base_name]
    if is_small:
        options |= _get_small_scale_overrides(base_name, variant)
    if study_name != base_name:
        options |= {"views": 2, "pair_step": 0}
    if is_small and variant == "published":
        options["seeds"] = PUBLISHED_SEED_COUNTS.get(study_name, VIEW_SEED_COUNT)
    return options | _QUICK_VIEW_OPTIONS if config.quick else options


def _get_probe_study_options(study_name: str, config: ReplicateConfig) -> Options:
    single_view_options: Options = {"max_yaw": 0}
    if config.scans:  # the paper's single-view training sets contain only scans
        single_view_options |= {"images": config.scans, "scans": None}
    study_options: dict[str, Options] = {
        **{architecture: {"model": architecture} for architecture in ARCHITECTURES},
        "frontal": single_view_options,
        "profile": {**single_view_options, "centre_yaw": 60},
        "bottom": {"bottom": True},
    }
    options: Options = {
        "model": "wint",
        "train": True,
        "scale": config.scale,
        "seeds": WINT_SEED_COUNT if study_name == "wint" else PROBE_SEED_COUNT,
        "up": config.up,
        "images": config.images,
        "scans": config.scans,
        **study_options[study_name],
    }
    return options | _QUICK_PROBE_OPTIONS if config.quick else options


def build_study_grid(command: str, study_name: str, variant: str, config: ReplicateConfig) -> ConfigGrid[Any]:
    """Return the validated options of one study.

    Args:
        command: `views` or `probe`.
        study_name: One of a claim's `study_names`.
        variant: Selects the training recipe of a `views` study. A `probe` study does not depend on it.
        config: The options of `replicate`.
    """
    inherited_options = {name: getattr(config, name) for name in _INHERITED_FIELDS}
    if command == "views":
        return ConfigGrid.load(ViewsConfig, _get_view_study_options(study_name, variant, config) | inherited_options)
    return ConfigGrid.load(ProbeConfig, _get_probe_study_options(study_name, config) | inherited_options)
