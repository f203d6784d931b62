"""Measure what the published probes learn on one source of faces. It measures validity, not speed.

python benchmarks/published_probes.py [--images heads] [--seed 200] [--seeds 5] [--steps N] [--controls NAME ...]
"""

import argparse
import time
from pathlib import Path

from marrscope import api
from marrscope.tasks.graphics_probe.outputs import MEAN_DEPTH_BASELINE

COLUMNS = ["model", "level", "seed", "yaw_spread", "yaw_correlation", "normal_gain", "coverage", "hollow", "converged"]
CONTROLS = ("positive_control", "unscaled", "equal_templates")


def tabulate_probes(run):
    """Return the scores of the published probes in `run`. `normal_gain` is relative to the average depth map."""
    table = run.tables["published"].copy()
    if "normal_error" in table:
        baseline_error = run.tables["baselines"].set_index("baseline").loc[MEAN_DEPTH_BASELINE, "normal_error"]
        table["normal_gain"] = 1 - table["normal_error"] / baseline_error
    stages = run.tables["stages"][["model", "level", "seed", "paper_stage", "depth_variance", "normal_variance"]]
    return table.filter(COLUMNS).merge(stages, how="left")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", default="heads")
    parser.add_argument("--seed", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--controls", nargs="+", choices=CONTROLS, default=[], help="options of `probe` to turn on")
    parser.add_argument("--out", type=Path, help="the run directory")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    options = {name: getattr(arguments, name) for name in ("images", "seed", "seeds", "steps", "out")}
    options |= dict.fromkeys(arguments.controls, True)
    start_time = time.process_time()
    run = api.probe("wint", train=True, probe_steps=10, **options)  # the default probes are not measured here
    print(f"{(time.process_time() - start_time) / 60:.1f} CPU-minutes")
    print(tabulate_probes(run).round(4).to_string(index=False))


if __name__ == "__main__":
    main()
