"""The probability that the best template shows the right object, calibrated on simulated scenes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import special
from torch import Tensor

# The default threshold rejects at most this fraction of the correctly identified calibration scenes.
MAX_FALSE_REJECTION_RATE = 0.03
MAX_DEFAULT_THRESHOLD = 0.5
WEIGHT_DECAY = 1e-3  # keeps the coefficients finite when the calibration scenes are separable


def compute_evidence(similarities: Tensor, object_indices: Tensor, background_similarity: float) -> np.ndarray:
    """Return `[N, 2]`: the best template's similarity, and its margin over the best template of any other object.

    Args:
        similarities: `[N, T]`, with -inf for templates that do not compete.
        object_indices: `[T]` object of each template.
        background_similarity: Replaces the other object's similarity where there is no other object.
    """
    best = similarities.max(1)
    is_best_object = object_indices == object_indices[best.indices, None]
    second_best = similarities.masked_fill(is_best_object, -torch.inf).amax(1).nan_to_num(neginf=background_similarity)
    return torch.stack([best.values, best.values - second_best], 1).double().numpy()


def _fit_logistic_regression(evidence: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> list[float]:
    """Return the non-negative coefficients of `evidence` `[N, 2]`, then the intercept. `weights` `[N]` sum to 1."""
    from scipy import optimize  # slow to import

    mean = evidence.mean(0)
    deviation = evidence.std(0).clip(min=1e-6)
    design = np.column_stack([(evidence - mean) / deviation, np.ones(len(evidence))])

    def compute_loss(coefficients: np.ndarray) -> float:
        logits = design @ coefficients
        return weights @ (np.logaddexp(0, logits) - labels * logits) + WEIGHT_DECAY * coefficients @ coefficients / 2

    solution = optimize.minimize(compute_loss, np.zeros(3), bounds=[(0, None), (0, None), (None, None)]).x
    slopes = solution[:2] / deviation
    return np.append(slopes, solution[2] - slopes @ mean).tolist()


@dataclass(frozen=True)
class ConfidenceModel:
    """A logistic function of `compute_evidence`, for photos of which half show no known object.

    Attributes:
        coefficients: For the similarity, the margin and the intercept.
        background_similarity: Mean similarity of the best template to a scene without an object.
        threshold: The default confidence below which an object is unknown.
        accuracy: Fraction of the calibration scenes whose best template shows the right object.
        acceptance_rate: Fraction of them that reach `threshold`.
        rejection_rate: Fraction of the simulated unknown scenes that do not.
    """

    coefficients: list[float]
    background_similarity: float
    threshold: float
    accuracy: float
    acceptance_rate: float
    rejection_rate: float

    @classmethod
    def fit_to_scenes(
        cls, similarities: Tensor, true_objects: Tensor, background_similarities: Tensor, object_indices: Tensor
    ) -> Self:
        """Fit the model. A scene also simulates an unknown object, by ignoring the templates of its own.

        Args:
            similarities: `[N, T]` for scenes of known objects.
            true_objects: `[N]` object in each scene.
            background_similarities: `[B, T]` for scenes without an object.
            object_indices: `[T]` object of each template.
        """
        background_similarity = float(background_similarities.amax(1).mean())
        unknown_similarities = background_similarities
        if len(object_indices.unique()) > 1:
            other_similarities = similarities.masked_fill(object_indices == true_objects[:, None], -torch.inf)
            unknown_similarities = torch.cat([other_similarities, background_similarities])
        known = compute_evidence(similarities, object_indices, background_similarity)
        unknown = compute_evidence(unknown_similarities, object_indices, background_similarity)
        is_correct = (object_indices[similarities.argmax(1)] == true_objects).numpy()
        labels = np.concatenate([is_correct, np.zeros(len(unknown))])
        weights = np.repeat([0.5 / len(known), 0.5 / len(unknown)], [len(known), len(unknown)])
        coefficients = _fit_logistic_regression(np.concatenate([known, unknown]), labels, weights)
        known_confidences = _apply_logistic(coefficients, known)
        threshold = MAX_DEFAULT_THRESHOLD
        if is_correct.any():
            threshold = min(threshold, float(np.quantile(known_confidences[is_correct], MAX_FALSE_REJECTION_RATE)))
        return cls(
            coefficients=coefficients,
            background_similarity=background_similarity,
            threshold=threshold,
            accuracy=float(is_correct.mean()),
            acceptance_rate=float(np.mean(known_confidences >= threshold)),
            rejection_rate=float(np.mean(_apply_logistic(coefficients, unknown) < threshold)),
        )

    def compute_confidences(self, similarities: Tensor, object_indices: Tensor) -> np.ndarray:
        """Return `[N]` probabilities for `similarities` `[N, T]` to the templates of `object_indices` `[T]`."""
        evidence = compute_evidence(similarities, object_indices, self.background_similarity)
        return _apply_logistic(self.coefficients, evidence)


def _apply_logistic(coefficients: list[float], evidence: np.ndarray) -> np.ndarray:
    return special.expit(evidence @ coefficients[:2] + coefficients[2])
