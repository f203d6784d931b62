"""Result tables of every replication study, constructed so that all 20 claims hold."""

from itertools import product

import numpy as np
import pandas as pd

from marrscope.geometry import wrap_degrees
from marrscope.replication.claims import CLAIMS

BASELINE_ACCURACY = 0.3


def create_condition(train_angles, class_count=200):
    return {"train_angles": list(train_angles), "classes": class_count}


def create_even_conditions(view_counts, class_count=200):
    return [create_condition(range(0, 360, 360 // view_count), class_count) for view_count in view_counts]


VIEW_CONDITIONS = {
    "even": create_even_conditions([1, 3, 4, 6, 12]),
    "fewer-classes": create_even_conditions([2, 4, 12], 12),
    "between": [create_condition([15, 345]), create_condition([30, 330])],
    "roll": create_even_conditions([12, 12]),
    "classes": [create_condition([0, 60, 300], class_count) for class_count in (12, 50, 200)],
    "four-views": [create_even_conditions([4])[0] | {"flips": flips, "epochs": 100} for flips in (True, False)],
    "one-view": [
        create_condition([0]) | {"flips": flips, "epochs": epochs} for flips in (True, False) for epochs in (100, 300)
    ],
    "narrow": [create_condition([30, 330]), create_condition([0, 15, 30, 330, 345])],
    "wide": [create_condition([0, 90, 270]), create_condition([0, 30, 60, 90, 270, 300, 330])],
}
# Accuracy on test views, by query. Later entries take precedence.
COMMON_ACCURACY = {"axis == 'x'": 0.15, "axis == 'y'": 0.6, "axis == 'y' and views <= 2": BASELINE_ACCURACY}
STUDY_ACCURACY = {
    "between": {"axis == 'y' and angle == 0": 0.8},
    "roll": {"axis == 'z' and condition == 1": 0.7},
    "classes": {"axis == 'y' and condition == 2": 0.8},
    "narrow": {"axis == 'y'": 0.1},
}


def set_values(table, query, column, value):
    """Set `column` in the rows that match `query`, which sees angles in (-180, 180]."""
    wrapped_columns = {name: wrap_degrees(table[name].to_numpy()) for name in ("angle", "angle2") if name in table}
    indices = table.assign(**wrapped_columns).query(query).index
    assert len(indices), f"no row matches {query}"
    table.loc[indices, column] = value


def create_view_tables(study_name):
    conditions = VIEW_CONDITIONS.get(
        study_name, create_even_conditions([2] if study_name.endswith("two-views") else [4, 12])
    )
    views = list(product("yxz", range(0, 360, 15), [np.nan]))
    views += product(["xy", "xz", "yz"], range(0, 360, 90), range(0, 360, 90))
    view_table = pd.DataFrame(views, columns=["axis", "angle", "angle2"])
    condition_tables = [
        view_table.assign(
            condition=index,
            views=len(condition["train_angles"]),
            seen=(view_table["axis"] == "y") & view_table["angle"].isin(condition["train_angles"]),
        )
        for index, condition in enumerate(conditions)
    ]
    rows = pd.concat(condition_tables).merge(pd.DataFrame({"seed": range(3)}), how="cross")
    rows = rows.assign(model="network", accuracy=0.05, baseline=BASELINE_ACCURACY)
    for query, accuracy in (COMMON_ACCURACY | STUDY_ACCURACY.get(study_name, {})).items():
        if rows.eval(query).any():
            set_values(rows, query, "accuracy", accuracy)
    for column in ("accuracy", "baseline"):
        set_values(rows, "seen", column, 0.98)
    rows["accuracy"] += 0.005 * (rows["seed"] - 1)
    rows["ten_way_accuracy"] = rows["accuracy"]
    # If a claim included this control's rows, its outcome would change.
    control_rows = rows.assign(model="control", accuracy=1 - rows["accuracy"])
    condition_table = pd.DataFrame(conditions).drop(columns="train_angles").reset_index(names="condition")
    roles = pd.DataFrame({"model": ["network", "control"], "role": ["model", "control"]})
    return {
        "accuracy": pd.concat([rows, control_rows], ignore_index=True),
        "conditions": condition_table,
        "models": roles.merge(condition_table[["condition"]], how="cross"),
    }


def create_probe_tables(study_name):
    levels = pd.DataFrame({"level": ["bottom", "low", "middle", "high"], "model": "network", "condition": 0})
    stages = ["2D", "2D", "2.5D", "2.5D" if study_name in ("frontal", "profile") else "3D"]
    shared_columns = {"input_gain": [0.2, 0.3, 0.4, 0.5], "yaw_spread": [1.0, 1.0, 2.0, 30.0]}
    history = levels.merge(pd.DataFrame({"step": range(1, 9)}), how="cross")
    history = history.assign(depth_variance=0.0, normal_variance=0.0)
    set_values(history, "level == 'high' and step >= 6", "depth_variance", 0.03)
    set_values(history, "level == 'middle' and step >= 3", "normal_variance", 0.1)
    set_values(history, "level == 'low' and step <= 4", "normal_variance", 0.1)
    tables = {
        "stages": levels.assign(
            **shared_columns,
            stage=stages,
            paper_stage=stages,
            depth_variance=[0, 0, 0.005, 0.03],
            normal_variance=[0, 0, 0.1, 0.1],
            yaw_correlation=[0.1, 0.1, 0.2, 0.9],
        ),
        "published": levels.assign(
            **shared_columns,
            view_index=[0.02, 0.02, 0.5, 0.02],
            view_null=0.01,
            part_index=[0.1, 0.1, 0.1, 0.8],
            part_null=0.01,
            idle_share=[0.9, 0.9, 0.1, 0.1],
            converged=True,
        ),
        "history": history,
        "activation": levels.assign(activation=0.5),
    }
    tables = {name: table.merge(pd.DataFrame({"seed": range(5)}), how="cross") for name, table in tables.items()}
    return tables | {"conditions": pd.DataFrame({"condition": [0]})}


def create_claim_studies(claim_name):
    claim = CLAIMS[claim_name]
    create_tables = create_view_tables if claim.command == "views" else create_probe_tables
    return {study_name: create_tables(study_name) for study_name in claim.study_names}
