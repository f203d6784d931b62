"""What the gain over the view-based baseline owes to flips, and to the length of the one-view network's training."""

import numpy as np
import pandas as pd

from marrscope.replication.threshold_checks import Studies, Tables, compute_mean_interval
from marrscope.replication.view_claims import build_accuracy_table
from marrscope.tasks.view_generalization.metrics import compute_view_based_baseline

ABLATED_CLAIM = "interpolation"
NETWORK_STUDY = "four-views"
BASELINE_STUDY = "one-view"
ABLATION_STUDIES = (NETWORK_STUDY, BASELINE_STUDY)


def _select_y_rows(tables: Tables) -> pd.DataFrame:
    conditions = tables["conditions"][["condition", "flips", "epochs"]]
    return build_accuracy_table(tables).query("axis == 'y'").merge(conditions)


def _compute_gain(network_rows: pd.DataFrame, baseline_rows: pd.DataFrame) -> float:
    """Return one network's accuracy on unseen views, minus the baseline from the one-view `baseline_rows`."""
    tuning_curve = baseline_rows["accuracy"].to_numpy()[np.argsort(baseline_rows["angle"].to_numpy() % 360)]
    test_rows = network_rows.query("not seen")
    train_angles = tuple(network_rows.query("seen")["angle"])
    baseline = compute_view_based_baseline(tuning_curve[None], test_rows["angle"].to_numpy(), train_angles)
    return float(test_rows["accuracy"].mean() - baseline.mean())


def build_ablation_table(studies: Studies) -> pd.DataFrame:
    """Return the gain with four views, for each setting of flips and each length of the baseline's training.

    Args:
        studies: The tables of `ABLATION_STUDIES`, trained by the published recipe.
    """
    networks = _select_y_rows(studies[NETWORK_STUDY]).groupby(["flips", "seed"])
    table_rows = []
    for (flips, epoch_count), rows in _select_y_rows(studies[BASELINE_STUDY]).groupby(["flips", "epochs"], sort=False):
        gains = [_compute_gain(networks.get_group((flips, seed)), baseline) for seed, baseline in rows.groupby("seed")]
        table_rows.append((flips, epoch_count, *compute_mean_interval(pd.Series(gains)), len(gains)))
    return pd.DataFrame(table_rows, columns=["flips", "baseline_epochs", "gain", "low", "high", "seeds"])
