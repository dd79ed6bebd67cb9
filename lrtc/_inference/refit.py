"""Unpenalised linear and logistic regression, with the covariance of the coefficients."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import log_softmax

from .._typing import Bools, Floats, Ints

_ALIASED = 1e-10  # the share of a column's variance that earlier columns may leave unexplained
_MAX_STEPS = 60
_SETTLED_STEP = 1e-8
_FLAT = 1e-13  # the least curvature, as a share of the greatest, that rounding cannot explain


class Estimate(NamedTuple):
    coef: Floats  # (n_equations, n_columns)
    covariance: Floats  # (n_equations, n_columns, n_columns)
    degrees_of_freedom: float = np.inf
    # How many rows at even odds would say as much, of the class about which the rows say least.
    rows_in_doubt: float = np.inf


def independent_columns(design: Floats, weights: Floats) -> Bools:
    """Which columns are no combination of earlier ones, by a Cholesky that skips the others."""
    gram = _gram(design, weights)
    factor, kept = np.zeros_like(gram), np.zeros(len(gram), dtype=bool)
    for j in range(len(gram)):
        rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        kept[j] = rest[0] > _ALIASED * gram[j, j]
        if kept[j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
    return kept


def _gram(design: Floats, weights: Floats) -> Floats:
    return design.T @ (design * weights[:, None])


def fit_linear(design: Floats, y: Floats, weights: Floats, robust: bool) -> Estimate:
    """The first column is all ones. ``robust`` gives the sandwich covariance."""
    inverse = linalg.inv(_gram(design, weights))
    coef = np.zeros(design.shape[1])
    coef[0] = np.average(y, weights=weights)
    for _ in range(2):  # the second pass wins back the digits that the normal equations lose
        coef += inverse @ (design.T @ (weights * (y - design @ coef)))
    residual = y - design @ coef
    freedom = (len(y) if robust else weights.sum()) - len(coef)
    if robust:
        covariance = inverse @ _gram(design, (weights * residual) ** 2) @ inverse * len(y) / freedom
    else:
        covariance = inverse * (weights @ residual**2 / freedom)
    return Estimate(coef[None], covariance[None], freedom)


def fit_logistic(design: Floats, y: Ints, weights: Floats, robust: bool) -> Estimate | None:
    """An equation for each class after the first. None if the classes are separable.

    Newton's steps shrink fast near a maximum. Without one, they keep their length until the
    likelihood is flat.
    """
    is_class = y[:, None] == np.arange(y.max() + 1)
    coef = np.zeros((y.max(), design.shape[1]))
    logs = _log_probabilities(design, coef)
    for _ in range(_MAX_STEPS):
        residual = (weights[:, None] * np.where(is_class, -np.expm1(logs), -np.exp(logs)))[:, 1:]
        curvature, directions = linalg.eigh(_hessian(design, logs[:, 1:], weights))
        if curvature[0] <= _FLAT * curvature[-1]:
            return None
        inverse = directions / curvature @ directions.T
        step = (inverse @ (residual.T @ design).ravel()).reshape(coef.shape)
        if np.abs(step).max() < _SETTLED_STEP * max(1, np.abs(coef).max()):
            covariance = _covariance(design, residual, inverse, robust)
            doubt = 4 * weights @ (np.exp(logs) * -np.expm1(logs))
            return Estimate(coef + step, covariance, rows_in_doubt=float(doubt.min()))
        least = weights @ logs[is_class] * (1 + 1e-12)
        while weights @ (logs := _log_probabilities(design, coef + step))[is_class] < least:
            step /= 2
        coef += step
    return None


def _log_probabilities(design: Floats, coef: Floats) -> Floats:
    return log_softmax(np.column_stack([np.zeros(len(design)), design @ coef.T]), axis=1)


def _hessian(design: Floats, logs: Floats, weights: Floats) -> Floats:
    shares, blocks = np.exp(logs), {}
    classes = range(logs.shape[1])
    for k in classes:
        for other in range(k + 1):
            rest = np.expm1(logs[:, k]) if other == k else shares[:, other]
            blocks[k, other] = blocks[other, k] = _gram(design, -weights * shares[:, k] * rest)
    return np.block([[blocks[k, other] for other in classes] for k in classes])


def _covariance(design: Floats, residual: Floats, inverse: Floats, robust: bool) -> Floats:
    """Each equation's own block."""
    n_equations, size = residual.shape[1], design.shape[1]
    if robust:
        scores = (residual[:, :, None] * design[:, None, :]).reshape(len(design), -1)
        inverse = inverse @ (scores.T @ scores) @ inverse
    return np.einsum("kikj->kij", inverse.reshape(n_equations, size, n_equations, size))
