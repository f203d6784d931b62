"""Copy the results of `marrscope replicate` runs to docs/replication/, and regenerate docs/replication.md's table.

Usage: python scripts/write_replication.py [RUN_DIRECTORY...]
"""

import io
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import resvg_py
from PIL import Image

from marrscope.replication.claims import CLAIMS
from marrscope.replication.report import format_effect
from marrscope.runs.run import Run, open_run
from marrscope.utils.table_io import read_table, write_table

RESULTS_DIRECTORY = Path(__file__).parent.parent / "docs" / "replication"
START_MARKER = "<!-- outcomes -->\n"
END_MARKER = "<!-- end of outcomes -->"
COLUMN_TITLES = ("Claim", "Variant", "Outcome", "Deciding check", "Effect", "Seeds", "Release")
FIGURE_WIDTH = 1000  # pixels
PALETTE_SIZE = 48


def write_compact_figure(svg_path: Path, results_directory: Path) -> None:
    """Rasterize the figure at `svg_path` to a palette PNG of the same stem in `results_directory`."""
    content = resvg_py.svg_to_bytes(svg_path=str(svg_path), width=FIGURE_WIDTH, background="white", dpi=96)
    image = Image.open(io.BytesIO(bytes(content))).convert("RGB")
    palette_image = image.quantize(PALETTE_SIZE, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
    palette_image.save(results_directory / f"{svg_path.stem}.png", optimize=True)


def copy_results(run: Run, results_directory: Path) -> None:
    """Replace the rows and figures in `results_directory` for the claims that `run` tested."""
    claim_order = list(CLAIMS)
    for table_name in ("claims", "checks"):
        path = results_directory / f"{table_name}.csv"
        rows = run.tables[table_name].drop(columns="condition").assign(release=run.summary["versions"]["marrscope"])
        if path.exists():
            existing_rows = read_table(path)
            rows = pd.concat([existing_rows[~existing_rows["claim"].isin(rows["claim"])], rows])
        write_table(path, rows.sort_values("claim", key=lambda names: names.map(claim_order.index), kind="stable"))
    if "ablation" in run.tables:
        write_table(results_directory / "ablation.csv", run.tables["ablation"].drop(columns="condition"))
    for figure_path in run.figures.values():
        write_compact_figure(figure_path, results_directory)


def format_markdown_row(cells: Sequence[object]) -> str:
    """Return `cells` as one line of a Markdown table."""
    return f"| {' | '.join(map(str, cells))} |\n"


def format_outcome_table(results_directory: Path) -> str:
    """Return the Markdown table of `claims.csv` in `results_directory`, with links to the figures."""
    outcomes = read_table(results_directory / "claims.csv")
    table_rows: list[Sequence[object]] = [COLUMN_TITLES, ["---"] * len(COLUMN_TITLES)]
    for name, claim in CLAIMS.items():
        rows = outcomes[outcomes["claim"] == name]
        if rows.empty:
            table_rows.append([f"`{name}`: {claim.statement}", "", "Not yet run", "", "", "", ""])
        figure_paths = sorted(results_directory.glob(f"{name}*.png"), reverse=True)
        links = " ".join(f"[figure]({results_directory.name}/{path.name})" for path in figure_paths)
        for index, row in enumerate(rows.itertuples()):
            claim_cell = f"`{name}`: {claim.statement}. {links}" if index == 0 else ""
            check_cell = f"{row.what}, to be {row.side} {row.bar:g}"
            outcome_cells = [f"**{row.outcome}**", check_cell, format_effect(row)]
            table_rows.append([claim_cell, row.variant, *outcome_cells, row.seeds, row.release])
    return "".join(map(format_markdown_row, table_rows))


def update_docs(run_directories: Sequence[str], results_directory: Path = RESULTS_DIRECTORY) -> None:
    """Copy the runs in `run_directories` to `results_directory`, and rewrite the table of the page beside it."""
    for run_directory in run_directories:
        copy_results(open_run(run_directory), results_directory)
    page_path = results_directory.with_suffix(".md")
    page = page_path.read_text(encoding="utf-8")
    table_start = page.index(START_MARKER) + len(START_MARKER)
    table_end = page.index(END_MARKER, table_start)
    updated_page = page[:table_start] + format_outcome_table(results_directory) + page[table_end:]
    page_path.write_text(updated_page, encoding="utf-8")


if __name__ == "__main__":
    update_docs(sys.argv[1:])
