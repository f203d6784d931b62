"""Time and peak memory of whole commands as their inputs grow tenfold, and at the documented limits.

Each generator writes its inputs under `directory`, and yields a row name and a command.
"""

import tempfile
from pathlib import Path

import trimesh
from benchmark_utils import time_cli_command, write_photos
from PIL import Image
from result_tables import Column, ResultTable

OVERSIZED_PLY = "ply\nformat ascii 1.0\nelement vertex 3\nelement face 900000000\nend_header\n"


def _generate_object_commands(_directory, options):
    for count in options.select_size((200, 2000), smoke=(4,)):
        yield f"{count:,} objects, all tested", f"views pixels --size 32 --classes {count} --tested {count}"
    sampling_flags = {72: "--step 15 --pair-step 0", 4968: "--step 1 --pair-step 10"}
    for view_count in options.select_size((72, 4968), smoke=(72,)):
        command = f"views small-cnn --train --steps 5 --classes 40 --baseline false {sampling_flags[view_count]}"
        yield f"A network tested on {view_count:,} views", command


def _generate_photo_commands(directory, options):
    full_counts = [(2000, 2000), (20_000, 20_000), (202_599, 2000)]
    for photo_count, used_count in options.select_size(full_counts, smoke=[(200, 200)]):
        photo_directory = write_photos(directory / f"photos{photo_count}", photo_count)
        command = f"probe pixels --images {photo_directory} --count {used_count} --probe-steps 10 --seeds 1"
        yield f"{photo_count:,} photos, {used_count:,} used", command
    for size in options.select_size((10_000, 14_000), smoke=(100,)):
        photo_directory = directory / f"size{size}"
        photo_directory.mkdir()
        Image.new("L", (size, size), 90).save(photo_directory / "0.png", compress_level=1)
        yield f"A photo of {size**2 / 1e6:.0f} megapixels", f"render --objects {photo_directory}"


def _generate_mesh_commands(directory, options):
    torus_path = directory / "torus.ply"
    for section_count in options.select_size((500, 1582), smoke=(8,)):
        mesh = trimesh.creation.torus(3, 1, major_sections=section_count, minor_sections=section_count, process=False)
        mesh.export(torus_path)
        yield f"{len(mesh.faces):,} triangles, 36 views", f"render --objects {torus_path}"
    oversized_path = directory / "oversized.ply"
    oversized_path.write_text(OVERSIZED_PLY)
    yield "900 million triangles", f"render --objects {oversized_path}"


def _generate_plan_commands(_directory, options):
    for count in options.select_size((20, 200), smoke=()):
        command = f"plan pixels --size 48 --candidates 42 --queries 16 --classes {count}"
        yield f"A plan for {count} objects of 42 views, from pixels", command
    object_count = options.select_size(1000, smoke=4)
    # At size 16, pixels have 768 features, as many as ViT-B's embedding.
    command = f"plan pixels --size 16 --classes {object_count} --candidates 642 --budget 2"
    yield f"A plan for {object_count:,} objects of 642 views, from pixels", command


def benchmark_scaling(options):
    """Run each command in a new process. Its inputs are deleted from `options.scratch_directory` after each group."""
    columns = [
        Column("seconds", "Time", "{:.0f} s"),
        Column("peak_gigabytes", "Peak memory", "{:.2f} GB"),
        Column("outcome", "Outcome"),
    ]
    table = ResultTable("Whole command", columns)
    generators = (_generate_object_commands, _generate_photo_commands, _generate_mesh_commands, _generate_plan_commands)
    for generate_commands in generators:
        with tempfile.TemporaryDirectory(dir=options.scratch_directory) as directory:
            for name, command in generate_commands(Path(directory), options):
                result = time_cli_command(command, allow_rejection=True)
                outcome = "rejected" if result.was_rejected else "completed"
                table.add_row(name, seconds=result.seconds, peak_gigabytes=result.peak_gigabytes, outcome=outcome)
    return table
