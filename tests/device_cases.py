"""Small runs of every command, which between them reach each kind of stimulus, subject and training loop."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh
from comparison_helpers import write_experiment
from helpers import create_tiny_module
from PIL import Image

from marrscope import api


@dataclass(frozen=True)
class DeviceCase:
    """`api.<command>(*models, **options)`. The model `tiny` is a live module, and paths are those of `write_inputs`.

    Attributes:
        replays_graph: On a GPU, the run must replay a training step as a CUDA graph.
    """

    command: str
    models: tuple[str, ...]
    options: dict
    replays_graph: bool = False

    def run_command(self, device, output_directory):
        models = [create_tiny_module() if model == "tiny" else model for model in self.models]
        return getattr(api, self.command)(*models, device=device, out=output_directory, **self.options)


VIEWS = {"size": 32, "classes": 3, "step": 45, "pair_step": 0, "workers": 1}
STEPS = {"train": True, "steps": 8, "batch": 8, "baseline": False, "precision": "fp32"}
TRAINING = VIEWS | STEPS
PROBES = {"size": 32, "count": 100, "probe_steps": 10, "seeds": 1, "untrained_draws": 0}
PLAN = {"size": 32, "candidates": 8, "queries": 8, "budget": 2}
IDENTIFY = {"size": 32, "views": 2, "quick": True, "photos": "photos"}
COMPARE = {"size": 32, "untrained_draws": 2}
TRIALS = {"trials": "trials.csv", "responses": "responses.csv"}
SHAPE_TASKS = {"size": 32, "scenes": 4, "tasks": ("surface", "correspondence", "oddity"), "untrained_draws": 0}
OBSERVERS = ("tiny", "pixels", "nearest-view", "structure-from-motion", "visual-hull")
AUGMENTATION = {"backgrounds": "procedural", "roll": 20, "flips": True}

CASES = {
    "examine-shapes": DeviceCase("examine", ("tiny",), SHAPE_TASKS),
    "examine-readout": DeviceCase(
        "examine", ("tiny",), {"size": 32, "count": 100, "tasks": "readout", "untrained_draws": 0}
    ),
    "views-observers": DeviceCase("views", OBSERVERS, VIEWS | {"size": 48}),
    "views-preset": DeviceCase("views", ("tiny",), {"size": 32, "classes": 12, "preset": "bulthoff-edelman"}),
    "train-wires": DeviceCase("views", ("small-cnn",), TRAINING | AUGMENTATION, True),
    "train-hulls": DeviceCase("views", ("small-cnn",), TRAINING | {"objects": "meshes", "hull_renders": 0.5}, True),
    "train-textures": DeviceCase("views", ("small-vgg",), TRAINING | {"objects": "meshes", "colour": True}, True),
    "train-heads": DeviceCase("views", ("small-cnn",), TRAINING | {"objects": "heads", "recipe": "paper"}, True),
    "train-coordinates": DeviceCase("views", ("mlp",), TRAINING, True),
    "train-photos": DeviceCase("views", ("small-cnn",), STEPS | {"objects": "turntable", "views": 4}, True),
    "probe": DeviceCase("probe", ("tiny",), PROBES | {"layers": ("2",), "apply": "photos"}, True),
    "probe-published": DeviceCase(
        "probe",
        ("wint",),
        PROBES | {"size": None, "train": True, "steps": 6, "batch": 2},
        replays_graph=True,
    ),
    "compare-trials": DeviceCase("compare", ("tiny",), COMPARE | TRIALS),
    "compare-recordings": DeviceCase("compare", ("tiny",), COMPARE | {"recordings": "recordings.npz"}),
    "plan-meshes": DeviceCase("plan", ("tiny",), PLAN | {"objects": "meshes"}),
    "plan-photos": DeviceCase("plan", ("pixels",), {"size": 16, "objects": "turntable", "goal": "pose", "budget": 2}),
    "identify-meshes": DeviceCase("identify", ("tiny",), IDENTIFY | {"objects": "meshes"}),
    "identify-photos": DeviceCase("identify", ("tiny",), IDENTIFY | {"objects": "turntable", "matching": "embedding"}),
    "render-wires": DeviceCase("render", (), {"classes": 2, "views": 2, "size": 32, "maps": ("depth", "mask")}),
    "render-meshes": DeviceCase(
        "render", (), {"objects": "meshes", "colour": True, "views": 2, "size": 32, "maps": ("depth", "normals")}
    ),
    "replicate": DeviceCase("replicate", ("narrow-range",), {"quick": True, "workers": 1}),
}


def write_meshes(directory):
    """Write a plain, a vertex-colored and a textured mesh."""
    rng = np.random.default_rng(0)
    directory.mkdir()
    trimesh.creation.cone(1, 3, sections=5).export(directory / "plain.ply")
    colored = trimesh.creation.box((3, 2, 1))
    colored.visual.vertex_colors = rng.integers(60, 255, (8, 3))
    colored.export(directory / "colored.ply")
    textured = trimesh.creation.icosphere(1).apply_scale([1, 2, 1.5])
    image = Image.fromarray(rng.integers(60, 255, (8, 8, 3), np.uint8))
    textured.visual = trimesh.visual.TextureVisuals(rng.random((len(textured.vertices), 2)), image=image)
    textured.export(directory / "textured.glb")


def write_inputs(directory):
    """Write the files that `CASES` name, relative to `directory`."""
    write_experiment(directory)
    write_meshes(directory / "meshes")
    options = {"colour": True, "views": 12, "size": 32, "device": "cpu"}
    turntable = api.render(objects=directory / "meshes", out=directory / "turntable", **options).path
    (directory / "photos").mkdir()
    for name in ("plain", "colored", "textured"):
        Path(directory / "photos" / f"{name}.png").write_bytes(sorted((turntable / name).glob("*.png"))[1].read_bytes())
