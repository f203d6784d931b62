"""Built-in names and limits that options are validated against."""

from typing import Literal

CLASSICAL_OBSERVERS = (
    "nearest-view",
    "rbf",
    "linear-combination",
    "linear-combination-full",
    "alignment",
    "structure-from-motion",
    "view-blending",
    "mirrored-view",
    "sorted-heights",
)
VISUAL_HULL = "visual-hull"
SHORTCUT_NAME = "sorted-heights"
SMALL_NETWORKS = ("small-cnn", "small-vgg", "small-vit", "mlp", "wint")
# These take precedence over a file of the same name, which can be given as ./name.
BUILT_IN_NAMES = (
    "pixels",
    "paperclips",
    "heads",
    "solids",
    "procedural",
    "none",
    *SMALL_NETWORKS,
    *CLASSICAL_OBSERVERS,
    VISUAL_HULL,
)
FEATURE_FILE_SUFFIX = ".npz"
MESH_SUFFIXES = (".obj", ".ply", ".stl", ".off", ".glb", ".gltf", ".step", ".stp")

# Values of the `axis` column of a table of views.
AXES = ("x", "y", "z")
AXIS_PAIRS = ("xy", "xz", "yz")
SPHERE_AXIS = "sphere"

DEFAULT_MODEL = "timm/resnet18.a1_in1k"
# In degrees. The classical theories predict different accuracy curves for these training views.
DEFAULT_TRAIN_ANGLES = (-75.0, 0.0, 75.0)
MAX_IMAGE_SIZE = 2048
MAX_IMAGE_COUNT = 2_000_000

PoseRange = Literal["ring", "band", "hemisphere", "sphere"]
