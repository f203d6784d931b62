"""Decide when a mesh's `FaceClusters` are worth building, and keep them for later calls."""

import threading
from dataclasses import dataclass

import numpy as np

from marrscope.render.kernels.face_clusters import FaceClusters, build_face_clusters
from marrscope.render.kernels.jit import Array, compile_kernel

MIN_FACE_COUNT = 30_000
MIN_FACES_PER_SAMPLE = 3
MIN_VIEW_COUNT = 128  # over all calls. Building takes about as long as this many views save
MAX_CACHED_BYTES = 512 << 20
BYTES_PER_FACE = 55  # the clusters, and the copy of the faces
MAX_ENTRY_COUNT = 4096
KEY_VALUE_COUNT = 64
MAX_COORDINATE = 1e6  # boxes around larger coordinates could overflow float32


@compile_kernel
def _are_bits_equal(first: Array, second: Array) -> bool:
    """Compare two int32 arrays of one length. Unlike `np.array_equal`, this writes no intermediate array."""
    differing_bits = np.int32(0)
    for index in range(len(first)):
        differing_bits = np.int32(differing_bits | (first[index] ^ second[index]))
    return bool(differing_bits == 0)


@dataclass(frozen=True)
class _ClusteredMesh:
    """`clusters`, and copies of the arrays that they were built from."""

    vertex_bits: Array
    faces: Array
    clusters: FaceClusters

    def is_built_from(self, vertices: Array, faces: Array) -> bool:
        return _are_bits_equal(self.vertex_bits, vertices.view(np.int32)) and _are_bits_equal(self.faces, faces)


@dataclass
class _Entry:
    first_call: int
    last_call: int = 0
    view_count: int = 0
    byte_count: int = 0
    mesh: _ClusteredMesh | None = None


def _compute_key(vertices: Array, faces: Array) -> tuple[int, int, bytes]:
    """Return a key that is cheap, and that different meshes may share."""
    return len(vertices), len(faces), vertices[:: 1 + len(vertices) // KEY_VALUE_COUNT].tobytes()


class ClusterCache:
    """Clusters for the dense meshes that are rendered repeatedly, in at most `MAX_CACHED_BYTES`.

    A mesh is recognized by its values, which are compared in full on every use, so callers may modify their arrays.
    """

    def __init__(self) -> None:
        self._entries: dict[tuple[int, int, bytes], _Entry] = {}  # from least to most recently used
        self._call_count = 0
        self._lock = threading.Lock()

    def find_clusters(self, vertices: Array, faces: Array, view_count: int, resolution: int) -> FaceClusters | None:
        """Count `view_count` views of a mesh, and return its clusters, or None if it is faster without.

        Args:
            vertices: float32 `[3 * V]`.
            faces: int32 `[3 * F]`, with valid indices.
            view_count: the number of views about to be rendered.
            resolution: the side length of their z-buffer.
        """
        if len(faces) // 3 < max(MIN_FACE_COUNT, MIN_FACES_PER_SAMPLE * resolution * resolution):
            return None
        key = _compute_key(vertices, faces)
        with self._lock:
            self._call_count += 1
            entry = self._entries.pop(key, None)
            if entry is None or (entry.mesh is not None and not entry.mesh.is_built_from(vertices, faces)):
                entry = _Entry(first_call=self._call_count)
            entry.last_call = self._call_count
            entry.view_count += view_count
            if entry.mesh is None and entry.view_count >= MIN_VIEW_COUNT:
                entry = self._build_entry(vertices, faces, entry.first_call)
            self._entries[key] = entry
            if len(self._entries) > MAX_ENTRY_COUNT:
                del self._entries[next(iter(self._entries))]
            return None if entry.mesh is None else entry.mesh.clusters

    def _build_entry(self, vertices: Array, faces: Array, first_call: int) -> _Entry:
        """Return an entry with clusters, or else one that counts views from zero."""
        entry = _Entry(first_call=self._call_count, last_call=self._call_count)
        byte_count = BYTES_PER_FACE * (len(faces) // 3) + vertices.nbytes
        if np.abs(vertices).max() < MAX_COORDINATE and self._free_bytes(byte_count, first_call):
            entry.byte_count = byte_count
            entry.mesh = _ClusteredMesh(
                vertices.view(np.int32).copy(), faces.copy(), build_face_clusters(vertices, faces)
            )
        return entry

    def _free_bytes(self, byte_count: int, first_call: int) -> bool:
        """Return whether `byte_count` fits, after evicting meshes that were last used before `first_call`.

        Meshes used since then stay, or a cycle through too many meshes would rebuild each one repeatedly.
        """
        excess_bytes = byte_count + sum(entry.byte_count for entry in self._entries.values()) - MAX_CACHED_BYTES
        for key, entry in list(self._entries.items()):
            if excess_bytes > 0 and entry.mesh is not None and entry.last_call < first_call:
                excess_bytes -= entry.byte_count
                del self._entries[key]
        return excess_bytes <= 0
