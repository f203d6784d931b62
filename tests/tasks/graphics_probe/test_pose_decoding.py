import pytest
import reference_implementations
import torch

from marrscope.tasks.graphics_probe.pose_decoding import PARAMETER_COUNT, decode_poses


@pytest.mark.parametrize(
    ("is_shaded", "is_solid"), [(False, False), (True, False), (True, True)], ids=["flat", "relief", "solid"]
)
def test_poses_match_reference_in_values_and_gradients(device, is_shaded, is_solid):
    torch.manual_seed(0)
    inputs = [tensor.to(device).requires_grad_() for tensor in (torch.randn(5, PARAMETER_COUNT), torch.tensor(0.4))]
    magnification = torch.tensor(1.3, device=device)
    actual = decode_poses(*inputs, magnification, is_shaded=is_shaded, is_solid=is_solid)
    expected = reference_implementations.decode_poses(*inputs, magnification, is_shaded=is_shaded, is_solid=is_solid)
    weights = [torch.randn_like(tensor) for tensor in actual[:3]]

    def compute_gradients(poses):
        loss = sum((tensor * weight).sum() for tensor, weight in zip(poses[:3], weights, strict=True))
        return torch.autograd.grad(loss, inputs, materialize_grads=True)

    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(compute_gradients(actual), compute_gradients(expected))
