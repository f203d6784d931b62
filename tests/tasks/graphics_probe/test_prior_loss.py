import pytest
import reference_implementations
import torch

from marrscope.tasks.graphics_probe.prior_loss import compute_prior_loss


@pytest.mark.parametrize("image_count", [2, 6])
@pytest.mark.parametrize("radius_scale", [0, 1], ids=["initial", "random"])
def test_loss_matches_reference_in_value_and_gradients(device, image_count, radius_scale):
    torch.manual_seed(0)
    maps = (radius_scale * torch.randn(image_count, 7, 7), torch.randn(image_count, 4, 5))
    inputs = [tensor.to(device).requires_grad_() for tensor in maps]
    actual = compute_prior_loss(*inputs)
    expected = reference_implementations.compute_prior_loss(*inputs)
    grad_output = torch.tensor(1000.0, device=device)  # so that the gradients far exceed the tolerance
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, grad_output), torch.autograd.grad(expected, inputs, grad_output)
    )
