"""The options of `replicate`."""

from typing import ClassVar, Literal, Self, get_args

from pydantic import model_validator

from marrscope.config import usage_rules
from marrscope.config.option_usage import OptionUsage
from marrscope.config.options import define_option
from marrscope.config.path_validation import validate_source
from marrscope.config.shared import ExecutionConfig
from marrscope.errors import InputError

ClaimName = Literal[
    "interpolation",
    "new-axes",
    "between-views",
    "representations",
    "chairs",
    "view-architectures",
    "roll",
    "more-classes",
    "narrow-range",
    "wide-range",
    "backgrounds",
    "no-classical-theory",
    "three-stages",
    "emergence",
    "object-centred",
    "view-tuning",
    "part-tuning",
    "single-view",
    "probe-architectures",
    "reconstruction",
]
_PROBE_CLAIMS = get_args(ClaimName)[get_args(ClaimName).index("three-stages") :]
MULTI_STUDY_PROBE_CLAIMS = ("single-view", "probe-architectures")
TWO_VIEW_SUFFIX = "-two-views"  # a study with this suffix is its namesake with two training views
# The options whose data each claim's studies read.
CLAIM_SOURCE_OPTIONS: dict[str, tuple[str, ...]] = {
    "chairs": ("chairs",),
    "backgrounds": ("backgrounds",),
    **dict.fromkeys(_PROBE_CLAIMS, ("images", "scans")),
}


class ReplicateConfig(ExecutionConfig):
    """Do the papers' findings hold?"""

    command: ClassVar[str] = "replicate"

    claims: tuple[ClaimName, ...] = define_option(
        (), "The claims to test. Default: all whose data is available.", can_sweep=False
    )
    scale: Literal["small", "paper"] = define_option(
        "small", "paper has the published sizes, and needs GPUs.", can_sweep=False
    )
    published_only: bool = define_option(False, "Omit each claim's second variant, and the ablation.", can_sweep=False)
    fail_fast: bool = define_option(
        False, "Skip the remaining studies of a probe claim once its selected variants have failed.", can_sweep=False
    )
    chairs: str | None = define_option(
        None, "A directory of chair meshes, such as ShapeNet's.", is_path=True, can_sweep=False
    )
    images: str = define_option(
        "heads", "For probes: heads, or a directory of faces such as CelebA.", is_path=True, can_sweep=False
    )
    scans: str | None = define_option(
        None, "A directory of head meshes to mix with --images.", is_path=True, can_sweep=False
    )
    backgrounds: str = define_option(
        "procedural", "procedural, or a directory of photos.", is_path=True, can_sweep=False
    )
    studies: str = define_option("runs", "Directory for the runs that claims share.", can_sweep=False)

    @model_validator(mode="after")
    def _validate_replication(self) -> Self:
        validate_source("--chairs", self.chairs)
        validate_source("--images", self.images, ("heads",))
        validate_source("--scans", self.scans)
        validate_source("--backgrounds", self.backgrounds, ("procedural",))
        if "chairs" in self.claims and self.chairs is None:
            raise InputError("The claim `chairs` needs --chairs DIRECTORY.")
        if self.size is not None:
            raise InputError("--scale sets the image size of each experiment, so omit --size.")
        return self

    @property
    def claim_names(self) -> list[str]:
        """The claims to test, in the order of `ClaimName`."""
        if self.claims:
            return [name for name in get_args(ClaimName) if name in self.claims]
        return [name for name in get_args(ClaimName) if name != "chairs" or self.chairs]

    def mark_unused_options(self, usage: OptionUsage) -> None:
        """See `RunConfig.mark_unused_options`."""
        source_options = {name for claim in self.claim_names for name in CLAIM_SOURCE_OPTIONS.get(claim, ())}
        unused_options = {"chairs", "images", "scans", "backgrounds"} - source_options
        usage.mark_unused(unused_options, "none of the selected claims uses it")
        if not set(self.claim_names) & set(MULTI_STUDY_PROBE_CLAIMS):
            usage.mark_unused(["fail_fast"], f"only {' and '.join(MULTI_STUDY_PROBE_CLAIMS)} have studies to skip")
        usage_rules.mark_up_axis(self, tuple(source_options - {"backgrounds"}), usage)
