"""Muon (Jordan et al., 2024): momentum with orthogonalized updates for weight matrices, and Adam for the rest.

`torch.optim.Muon` takes only 2D parameters, and computes in bf16, which is slow on CPUs without bf16 instructions.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
ADAM_BETAS = (MOMENTUM, 0.95)
UPDATE_RMS = 0.2  # about that of Adam's updates, so that one learning rate suits both
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # of the singular values' powers 1, 3 and 5
NEWTON_SCHULZ_ITERATION_COUNT = 5
MIN_NORM = 1e-12


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Return `matrices` `[B, M, N]` with their singular values moved to about 1, except those near 0."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=MIN_NORM)
    for _ in range(NEWTON_SCHULZ_ITERATION_COUNT):
        grams = matrices @ matrices.mT
        polynomials = torch.baddbmm(grams, grams, grams, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomials, matrices, beta=linear)
    return matrices


class Muon(torch.optim.Adam):
    """An optimizer with one parameter group.

    Args:
        parameters: All parameters to optimize.
        matrices: Those of `parameters` whose updates are orthogonalized, each `[outputs, ...]`.
        learning_rate: Of both algorithms.
        weight_decay: The L2 penalty of both algorithms.
    """

    def __init__(
        self, parameters: Iterable[nn.Parameter], matrices: Sequence[Tensor], learning_rate: float, weight_decay: float
    ) -> None:
        super().__init__(parameters, learning_rate, ADAM_BETAS, weight_decay=weight_decay, fused=True)
        self._matrices = matrices

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update all parameters that have a gradient, and clear the gradients of the matrices."""
        groups_by_shape = defaultdict(list)
        for matrix in self._matrices:
            if matrix.grad is not None:
                groups_by_shape[matrix.shape].append(matrix)
        for matrices in groups_by_shape.values():
            self._update_matrices(matrices)
        super().step()

    def _compute_direction(self, matrix: Tensor) -> Tensor:
        """Consume the gradient of `matrix` `[M, ...]`, and return its Nesterov direction `[M, N]`."""
        state = self.state[matrix]
        if not state:
            state["step"] = matrix.new_zeros(())  # Adam's `load_state_dict` requires it
            state["momentum"] = torch.zeros_like(matrix)
        assert matrix.grad is not None
        gradient = matrix.grad.add(matrix, alpha=self.param_groups[0]["weight_decay"])
        matrix.grad = None  # Adam skips a parameter without a gradient
        momentum = state["momentum"].lerp_(gradient, 1 - MOMENTUM)
        return gradient.lerp(momentum, MOMENTUM).flatten(1)

    def _update_matrices(self, matrices: Sequence[Tensor]) -> None:
        """Update `matrices`, which have one shape, as a batch."""
        updates = orthogonalize_matrices(torch.stack([self._compute_direction(matrix) for matrix in matrices]))
        updates *= self.param_groups[0]["lr"] * UPDATE_RMS * math.sqrt(max(updates.shape[1:]))
        for matrix, update in zip(matrices, updates, strict=True):
            matrix.sub_(update.reshape(matrix.shape))
