from typing import get_args

import pandas as pd
import pytest

from marrscope.replication.claims import CLAIMS
from marrscope.replication.config import ClaimName, ReplicateConfig
from marrscope.replication.experiment_configs import build_study_grid
from marrscope.replication.threshold_checks import check_majority


def expand_studies(command, variant, scale):
    config = ReplicateConfig(scale=scale, chairs=".", scans=".")
    study_names = {name for claim in CLAIMS.values() if claim.command == command for name in claim.study_names}
    grids = [build_study_grid(command, name, variant, config) for name in study_names]
    return [condition for grid in grids for condition in grid.expand_conditions()]


def test_config_lists_every_claim():
    assert list(CLAIMS) == list(get_args(ClaimName)) == ReplicateConfig(chairs=".").claim_names


@pytest.mark.parametrize("scale", ["small", "paper"])
@pytest.mark.parametrize(("variant", "expected_flips"), [("published", True), ("controlled", False)])
def test_view_studies_have_at_least_three_seeds_and_flip_only_as_published(scale, variant, expected_flips):
    actual = {(config.seeds >= 3, config.flips) for config in expand_studies("views", variant, scale)}
    assert actual == {(True, expected_flips)}


@pytest.mark.parametrize("scale", ["small", "paper"])
def test_probe_studies_have_enough_seeds_to_decide_a_majority(scale):
    seed_counts = {config.seeds for config in expand_studies("probe", "both", scale)}
    assert seed_counts == {4, 10}
    assert check_majority("", pd.Series([True] * min(seed_counts))).outcome == "holds"


@pytest.mark.parametrize("scale", ["small", "paper"])
def test_two_view_study_differs_from_its_namesake_only_in_views_and_seeds(scale):
    config = ReplicateConfig(scale=scale)
    main, two_views = (
        build_study_grid("views", name, "published", config).expand_conditions() for name in ("vgg", "vgg-two-views")
    )
    assert 2 not in {condition.views for condition in main}
    assert two_views == [main[0].replace_fields(views=2, pair_step=0, seeds=two_views[0].seeds)]
