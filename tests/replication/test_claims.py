"""Every claim is evaluated on tables where it holds, and on copies that violate one prediction each."""

import pytest
from synthetic_studies import create_claim_studies, set_values

from marrscope import api
from marrscope.replication.claims import CLAIMS
from marrscope.replication.threshold_checks import decide_outcome

# Claim, study, the test views to change, their accuracy, and part of the description of the check that must fail.
VIEW_VIOLATIONS = [
    ("interpolation", "even-two-views", "axis == 'y'", 0.4, "with 2 views"),
    ("interpolation", "even", "axis == 'y' and views == 3", 0.2, "with 3 views"),
    ("new-axes", "even", "axis == 'x'", 0.3, "about x"),
    ("new-axes", "even", "axis == 'z'", 0.3, "about z"),
    ("new-axes", "even", "axis == 'yz' and abs(angle2) == 90", 0.9, "pairs of axes"),
    ("between-views", "between", "condition == 0 and abs(angle) == 30", 0.9, "Trained at ±15°"),
    ("between-views", "between", "condition == 1 and abs(angle) == 60", 0.9, "Trained at ±30°"),
    ("representations", "coordinate-image", "axis == 'y' and views == 4", 0.2, "coordinate-image: gain"),
    ("representations", "coordinate-array", "axis == 'x'", 0.3, "coordinate-array: accuracy at 60°"),
    ("chairs", "chairs", "axis == 'y' and views == 12", 0.2, "with 12 views"),
    ("chairs", "chairs-two-views", "axis == 'y'", 0.4, "with 2 views"),
    ("chairs", "chairs", "axis == 'z'", 0.3, "about z"),
    ("view-architectures", "vgg-two-views", "axis == 'y'", 0.4, "vgg: gain"),
    ("view-architectures", "vit", "axis == 'z'", 0.2, "vit: accuracy about x minus"),
    ("roll", "roll", "condition == 1 and axis == 'z'", 0.1, "about z"),
    ("roll", "roll", "condition == 1 and axis == 'x'", 0.3, "about x"),
    ("more-classes", "classes", "condition == 2 and abs(angle) >= 100", 0.5, "200 classes minus 12"),
    ("narrow-range", "narrow", "views == 5 and 90 <= abs(angle) <= 120", 0.3, "within ±30°"),
    ("wide-range", "wide", "views == 7 and abs(angle) >= 120", 0.45, "within ±90°"),
    ("backgrounds", "backgrounds", "axis == 'y' and views == 4", 0.2, "with 4 views"),
    ("backgrounds", "backgrounds", "axis == 'x'", 0.3, "about x"),
    ("no-classical-theory", "even", "axis == 'y'", 0.25, "Not 2D matching"),
    ("no-classical-theory", "even", "axis == 'x'", 0.55, "Not full 3D"),
    ("no-classical-theory", "narrow", "axis == 'y'", 0.55, "Not linear combination"),
]
# Claim, `study.table.column`, the rows to change, their value, and the outcomes of `published` and `calibrated`.
PROBE_VIOLATIONS = [
    ("three-stages", "wint.stages.stage", "level == 'low'", "3D", "holds fails"),
    ("three-stages", "wint.stages.paper_stage", "level == 'high'", "2.5D", "fails holds"),
    ("three-stages", "wint.stages.stage", "level == 'middle' and seed == 0", "3D", "holds inconclusive"),
    ("emergence", "wint.stages.depth_variance", "level == 'high'", 0.01, "fails holds"),
    ("emergence", "wint.published.yaw_spread", "level == 'high'", 5, "holds fails"),
    ("emergence", "wint.history.normal_variance", "level == 'middle' and step < 8", 0, "fails fails"),
    ("emergence", "wint.history.normal_variance", "level == 'low' and step >= 7", 0.2, "fails fails"),
    ("emergence", "wint.published.input_gain", "level == 'middle'", 0, "holds inconclusive"),
    ("three-stages", "wint.published.converged", "level == 'low'", False, "inconclusive inconclusive"),
    ("single-view", "frontal.published.converged", "level == 'low'", False, "holds holds"),
    ("single-view", "frontal.published.converged", "level == 'high'", False, "inconclusive inconclusive"),
    ("object-centred", "wint.published.yaw_spread", "level == 'high'", 5, "fails holds"),
    ("object-centred", "wint.published.yaw_spread", "level == 'low'", 15, "fails holds"),
    ("object-centred", "wint.stages.yaw_correlation", "level == 'high'", 0.6, "holds fails"),
    ("object-centred", "wint.stages.yaw_correlation", "level == 'middle'", 0.8, "holds fails"),
    ("view-tuning", "wint.published.view_index", "level == 'middle'", 0.05, "fails fails"),
    ("view-tuning", "wint.published.view_index", "level == 'low'", 0.2, "fails fails"),
    ("view-tuning", "wint.published.view_null", "level == 'middle'", 0.45, "holds fails"),
    ("view-tuning", "wint.published.idle_share", "level == 'low'", 0.4, "fails fails"),
    ("view-tuning", "wint.published.input_gain", "level == 'low'", 0, "holds inconclusive"),
    ("part-tuning", "wint.published.part_index", "level == 'high'", 0.2, "fails fails"),
    ("part-tuning", "wint.published.view_index", "level == 'high'", 0.2, "fails fails"),
    ("part-tuning", "wint.published.part_null", "level == 'high'", 0.7, "holds fails"),
    ("part-tuning", "wint.published.input_gain", "level == 'high'", 0, "holds inconclusive"),
    ("single-view", "frontal.stages.stage", "level == 'high'", "3D", "holds fails"),
    ("single-view", "profile.stages.paper_stage", "level == 'high'", "3D", "fails holds"),
    ("single-view", "wint.stages.stage", "level == 'high'", "2.5D", "holds fails"),
    ("probe-architectures", "swin-t.stages.stage", "level == 'middle'", "3D", "holds fails"),
    ("probe-architectures", "vit-tiny.stages.paper_stage", "level == 'low'", "2.5D", "fails holds"),
    ("reconstruction", "bottom.stages.stage", "level == 'bottom'", "2.5D", "holds fails"),
    ("reconstruction", "bottom.stages.input_gain", "level == 'high'", 0.35, "holds fails"),
    ("reconstruction", "bottom.published.input_gain", "level == 'low'", 0.1, "fails holds"),
]
VIEW_CLAIM_NAMES = [name for name, claim in CLAIMS.items() if claim.command == "views"]


def evaluate_variants(claim_name, studies):
    claim = CLAIMS[claim_name]
    return [decide_outcome(claim.compute_checks(studies, variant)).outcome for variant in claim.variants]


def evaluate_view_claim(claim_name, studies):
    return decide_outcome(CLAIMS[claim_name].compute_checks(studies, "controlled"))


def test_every_claim_has_a_violation():
    assert {violation[0] for violation in VIEW_VIOLATIONS + PROBE_VIOLATIONS} == set(CLAIMS)


@pytest.mark.parametrize("claim_name", CLAIMS)
def test_claim_holds_on_conforming_tables(claim_name):
    assert evaluate_variants(claim_name, create_claim_studies(claim_name)) == ["holds", "holds"]


@pytest.mark.parametrize(("claim_name", "study_name", "query", "accuracy", "description"), VIEW_VIOLATIONS)
def test_view_claim_fails_on_violation(claim_name, study_name, query, accuracy, description):
    studies = create_claim_studies(claim_name)
    set_values(studies[study_name]["accuracy"], f"model == 'network' and not seen and {query}", "accuracy", accuracy)
    decision = evaluate_view_claim(claim_name, studies)
    assert decision.outcome == "fails"
    assert description in decision.deciding_check.description


@pytest.mark.parametrize("column", ["accuracy", "baseline"])
@pytest.mark.parametrize("claim_name", VIEW_CLAIM_NAMES)
def test_view_claim_is_inconclusive_if_one_network_underfits(claim_name, column):
    studies = create_claim_studies(claim_name)
    first_study = next(iter(studies.values()))
    set_values(first_study["accuracy"], "seen and condition == 0", column, 0.7)
    decision = evaluate_view_claim(claim_name, studies)
    assert (decision.outcome, decision.deciding_check.is_premise) == ("inconclusive", True)


@pytest.mark.parametrize(("underfitting_study", "expected"), [("vit", "fails"), ("vgg", "inconclusive")])
def test_only_a_study_that_learned_can_refute_a_claim(underfitting_study, expected):
    studies = create_claim_studies("view-architectures")
    set_values(studies["vgg"]["accuracy"], "axis == 'y' and views == 4 and not seen", "accuracy", 0.2)
    set_values(studies[underfitting_study]["accuracy"], "seen", "accuracy", 0.4)
    assert evaluate_view_claim("view-architectures", studies).outcome == expected


@pytest.mark.parametrize(("query", "expected"), [("views == 12", "holds"), ("views >= 3", "inconclusive")])
def test_gain_is_not_required_over_a_baseline_at_ceiling_except_with_the_fewest_views(query, expected):
    studies = create_claim_studies("interpolation")
    for column in ("accuracy", "baseline"):
        set_values(studies["even"]["accuracy"], f"axis == 'y' and {query}", column, 0.99)
    assert evaluate_view_claim("interpolation", studies).outcome == expected


def test_more_classes_must_also_gain_against_equally_many_distractors():
    studies = create_claim_studies("more-classes")
    set_values(studies["classes"]["accuracy"], "condition == 2 and not seen", "ten_way_accuracy", 0.5)
    decision = evaluate_view_claim("more-classes", studies)
    assert decision.outcome == "fails"
    assert decision.deciding_check.description.startswith("Ten-way")


@pytest.mark.parametrize(("claim_name", "study_name"), [("new-axes", "even"), ("narrow-range", "narrow")])
def test_mirror_views_do_not_count_as_transfer(claim_name, study_name):
    studies = create_claim_studies(claim_name)
    set_values(studies[study_name]["accuracy"], "axis in ('x', 'y', 'z') and abs(angle) > 120", "accuracy", 1)
    assert evaluate_view_claim(claim_name, studies).outcome == "holds"


@pytest.mark.parametrize(("claim_name", "target", "query", "value", "expected"), PROBE_VIOLATIONS)
def test_probe_violation_affects_the_variants_that_use_it(claim_name, target, query, value, expected):
    studies = create_claim_studies(claim_name)
    study_name, table_name, column = target.split(".")
    set_values(studies[study_name][table_name], query, column, value)
    assert evaluate_variants(claim_name, studies) == expected.split()


def test_gradual_rise_is_not_emergence():
    studies = create_claim_studies("emergence")
    history = studies["wint"]["history"]
    history["depth_variance"] = 0.004 * history["step"]
    assert evaluate_variants("emergence", studies) == ["fails", "fails"]


@pytest.mark.parametrize(("middle_yaw_spread", "expected"), [(2, "holds"), (15, "fails")])
def test_yaw_spread_replaces_correlation_without_yaw_labels(middle_yaw_spread, expected):
    studies = create_claim_studies("object-centred")
    stages = studies["wint"]["stages"]
    del stages["yaw_correlation"]
    set_values(stages, "level == 'middle'", "yaw_spread", middle_yaw_spread)
    assert evaluate_variants("object-centred", studies) == ["holds", expected]


@pytest.mark.parametrize(
    ("claim_name", "observer", "options", "expected"),
    [
        ("new-axes", "nearest-view", {"views": 12, "pair_step": 60}, "holds"),
        ("new-axes", "alignment", {"views": 12, "pair_step": 60}, "fails"),
        ("narrow-range", "nearest-view", {"span": 30, "views": 5, "pair_step": 0}, "holds"),
        ("narrow-range", "alignment", {"span": 30, "views": 5, "pair_step": 0}, "fails"),
        ("wide-range", "nearest-view", {"span": 90, "views": 7, "pair_step": 0}, "fails"),
        ("wide-range", "mirrored-view", {"span": 90, "views": 7, "pair_step": 0}, "holds"),
    ],
)
def test_classical_observer_has_its_theoretical_outcome(claim_name, observer, options, expected, skip_figures):
    run = api.views(observer, classes=100, seeds=3, step=15, **options)
    (study_name,) = CLAIMS[claim_name].study_names
    assert evaluate_view_claim(claim_name, {study_name: run.tables}).outcome == expected
