"""Upsampling of the default probe's mirror-symmetric maps, as products with constant matrices."""

import torch
from torch import Tensor, nn
from torch.nn import functional

MAP_SIZE = 32
GRID_SIZES = (4, 8, 16)
CELL_COUNT = sum(size * size // 2 for size in GRID_SIZES)  # only the left half of each grid is stored


def build_upsampling_matrix(input_size: int, output_size: int) -> Tensor:
    """Return the `[input_size, output_size]` matrix of linear interpolation with aligned corners."""
    identity = torch.eye(input_size)[None]
    return functional.interpolate(identity, output_size, mode="linear", align_corners=True)[0].contiguous()


def _build_mirroring_matrix(input_size: int, output_size: int) -> Tensor:
    """Return `[input_size / 2, output_size]`, which interpolates a symmetric row from its left half."""
    matrix = build_upsampling_matrix(input_size, output_size)
    return (matrix + matrix.flip(0))[: input_size // 2]


def create_constant_buffer(values: Tensor) -> Tensor:
    """Return `values` as a contiguous buffer that is left out of the `state_dict`."""
    return nn.Buffer(values.contiguous(), persistent=False)


def get_grid_levels() -> Tensor:
    """Return `[CELL_COUNT]`: each cell's index into `GRID_SIZES`, as a float."""
    return torch.cat([torch.full((size * size // 2,), float(level)) for level, size in enumerate(GRID_SIZES)])


class SymmetricMapUpsampler(nn.Module):
    """Sums a pyramid of half grids into one half map. One large matrix product is faster than many small ones."""

    def __init__(self) -> None:
        super().__init__()
        finest_size = GRID_SIZES[-1]
        grid_matrices = []
        for size in GRID_SIZES[:-1]:
            row_matrix = build_upsampling_matrix(size, finest_size)
            column_matrix = _build_mirroring_matrix(size, finest_size)[:, : finest_size // 2].contiguous()
            grid_matrices.append(torch.kron(row_matrix, column_matrix))
        self.pyramid_matrix = create_constant_buffer(torch.cat(grid_matrices))
        self.row_matrix = create_constant_buffer(build_upsampling_matrix(finest_size, MAP_SIZE))
        self.column_matrix = create_constant_buffer(_build_mirroring_matrix(finest_size, MAP_SIZE)[:, : MAP_SIZE // 2])
        self.mirror_matrix = create_constant_buffer(_build_mirroring_matrix(MAP_SIZE, MAP_SIZE).round())

    def forward(self, pyramid: Tensor) -> Tensor:
        """Return the left halves `[N, C, MAP_SIZE, MAP_SIZE / 2]` of the maps of `pyramid` `[N, C, CELL_COUNT]`."""
        coarse_grids, finest_grid = pyramid.flatten(0, 1).split(list(self.pyramid_matrix.shape), 1)
        finest_grid = finest_grid.addmm(coarse_grids, self.pyramid_matrix)
        rows = finest_grid.view(-1, len(self.column_matrix)) @ self.column_matrix
        row_matrices = self.row_matrix.T.expand(len(finest_grid), -1, -1)
        maps = row_matrices.bmm(rows.view(len(finest_grid), len(self.row_matrix), -1))
        return maps.view(*pyramid.shape[:2], MAP_SIZE, -1)

    def mirror_maps(self, left_halves: Tensor) -> Tensor:
        """Return the symmetric maps `[N, C, MAP_SIZE, MAP_SIZE]` of `left_halves` `[N, C, MAP_SIZE, MAP_SIZE / 2]`."""
        return left_halves @ self.mirror_matrix
