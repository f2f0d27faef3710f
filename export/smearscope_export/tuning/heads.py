"""Fits a linear head, for labels that may allow several classes."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

from smearscope.bundle import Head


def fit_head(
    start: Head,
    embeddings: NDArray[np.float32],
    allowed: NDArray[np.bool_],
    weights: NDArray[np.float64],
    stiffness: float,
) -> Head:
    """Minimises the weighted log loss, plus `stiffness` times the squared distance from `start`."""
    inputs = np.hstack([embeddings, np.ones((len(embeddings), 1))])
    origin = np.hstack([start.weight, start.bias[:, None]]).astype(np.float64)
    shares = weights / weights.sum()

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        change = flat.reshape(origin.shape)
        probabilities = softmax(inputs @ (origin + change).T, axis=1)
        right = (probabilities * allowed).sum(axis=1, keepdims=True) + 1e-12
        slope = shares[:, None] * probabilities * (1 - allowed / right)
        value = -shares @ np.log(right[:, 0]) + stiffness * (change**2).sum()
        return float(value), (slope.T @ inputs + 2 * stiffness * change).ravel()

    change = minimize(loss, np.zeros(origin.size), jac=True, method="L-BFGS-B").x
    fitted = (origin + change.reshape(origin.shape)).astype(np.float32)
    return Head(start.labels, fitted[:, :-1], fitted[:, -1])


def even_weights(labels: NDArray[np.str_]) -> NDArray[np.float64]:
    """Weights that sum to 1 and give each class the same total."""
    _, which, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return np.asarray(1 / sizes[which] / len(sizes))
