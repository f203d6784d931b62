import runpy
import shutil
from pathlib import Path

from helpers import REPOSITORY_ROOT

from marrscope.runs.run import Run
from marrscope.runs.run_directory import FORMAT_VERSION
from marrscope.utils.table_io import read_table, write_table

SCRIPT = runpy.run_path(str(REPOSITORY_ROOT / "scripts" / "write_replication.py"))
RESULTS_DIRECTORY = REPOSITORY_ROOT / "docs" / "replication"


def test_documented_table_is_up_to_date():
    page = RESULTS_DIRECTORY.with_suffix(".md").read_text(encoding="utf-8")
    assert SCRIPT["format_outcome_table"](RESULTS_DIRECTORY) in page


def test_run_replaces_only_its_own_claims():
    shutil.copytree(RESULTS_DIRECTORY, "results")
    expected = read_table(Path("results/claims.csv"))
    expected.loc[expected["claim"] == "roll", ["seeds", "release"]] = (99, "9.0.0")
    for name in ("claims", "checks"):
        rows = read_table(Path(f"results/{name}.csv")).query("claim == 'roll'")
        write_table(Path(f"run/{name}.csv"), rows.assign(seeds=99, condition=0))
    summary = {"tables": ["claims", "checks"], "row_counts": {}, "format_version": FORMAT_VERSION}
    summary["versions"] = {"marrscope": "9.0.0"}
    SCRIPT["copy_results"](Run(Path("run"), summary), Path("results"))
    assert read_table(Path("results/claims.csv")).equals(expected)
