import pytest
from synthetic_studies import create_view_tables, set_values

from marrscope.replication.recipe_ablation import ABLATION_STUDIES, build_ablation_table


def test_each_row_pairs_the_networks_and_the_baseline_of_one_setting():
    studies = {name: create_view_tables(name) for name in ABLATION_STUDIES}
    for condition, accuracy in enumerate([0.9, 0.6]):
        set_values(studies["four-views"]["accuracy"], f"not seen and condition == {condition}", "accuracy", accuracy)
    for condition, accuracy in enumerate([0.2, 0.4, 0.3, 0.6]):
        set_values(studies["one-view"]["accuracy"], f"not seen and condition == {condition}", "accuracy", accuracy)
    table = build_ablation_table(studies).set_index(["flips", "baseline_epochs"])
    expected = {(True, 100): 0.7, (True, 300): 0.5, (False, 100): 0.3, (False, 300): 0.0}
    assert table["gain"].to_dict() == pytest.approx(expected)


def test_baseline_is_shifted_to_each_training_view():
    studies = {name: create_view_tables(name) for name in ABLATION_STUDIES}
    for tables in studies.values():
        set_values(tables["accuracy"], "not seen", "accuracy", 0.0)
    set_values(studies["one-view"]["accuracy"], "angle == -15", "accuracy", 1.0)
    expected = -4 / 20  # one of the unseen views lies 15° before each training view
    assert build_ablation_table(studies)["gain"].tolist() == pytest.approx([expected] * 4)
