"""The head h: multinomial regression with an elastic-net penalty, on standardised scores.

    minimise  mean cross-entropy + lam * (l1_ratio * |W|_1 + (1 - l1_ratio) / 2 * |W|_2^2),  bias unpenalised

Accelerated proximal gradient (Beck and Teboulle, 2009) with adaptive steps and restarts. It stops when no
coefficient violates its optimality condition by more than `tolerance`. Large problems start from a few epochs of
minibatch steps, which get near the optimum much sooner but never reach it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.special import logsumexp

from cbm_audit.core.seeds import generator
from cbm_audit.solvers.basis import spread_of
from cbm_audit.solvers.linear import Linear

TOLERANCE = 1e-5
MAX_STEPS = 20_000
_WARM_ROWS, _WARM_EPOCHS, _WARM_BATCHES, _WARM_MOMENTUM = 5000, 8, 10, 0.9


@dataclass(frozen=True, eq=False)
class Head(Linear):
    """`weights` (C, K) and `bias` (C,) apply to the scores as given. Row c is for `classes[c]`."""

    lam: float
    converged: bool
    classes: list[str] | list[int] = field(default_factory=list)

    @property
    def nec(self) -> float:
        """The mean number of non-zero weights a class."""
        return float(np.count_nonzero(self.weights) / len(self.bias))


def predict(logits: np.ndarray) -> np.ndarray:
    """A binary PCBM has a single logit."""
    return (logits[:, 0] > 0).astype(int) if logits.shape[1] == 1 else logits.argmax(axis=1)


class HeadProblem:
    """Coefficients are (C, K + 1), with the bias last. Logits are (C, N), which makes the softmax contiguous."""

    def __init__(self, scores: np.ndarray, codes: np.ndarray, class_count: int, l1_ratio: float) -> None:
        self.mean, self.spread = scores.mean(axis=0, dtype=np.float64), spread_of(scores)
        self.design = np.ones((len(scores), scores.shape[1] + 1), dtype=np.float32)
        self.design[:, :-1] = (scores - self.mean) / self.spread
        self.codes, self.l1_ratio = codes, l1_ratio
        self.start = np.zeros((class_count, self.design.shape[1]), dtype=np.float32)
        self.start[:, -1] = np.log(np.bincount(codes, minlength=class_count) / len(codes) + 1e-12)

    def _logits(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients @ self.design.T

    def _gradient(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _loss_gradient(logits, self.design, self.codes)

    def _penalties(self, lam: float) -> tuple[np.ndarray, np.ndarray]:
        penalised = np.append(np.ones(self.design.shape[1] - 1), 0).astype(np.float32)
        return float(lam * self.l1_ratio) * penalised, float(lam * (1 - self.l1_ratio)) * penalised

    def violation(self, coefficients: np.ndarray, logits: np.ndarray, lam: float) -> float:
        l1, l2 = self._penalties(lam)
        slope = self._gradient(logits)[0] + l2 * coefficients
        return float(np.where(coefficients == 0, np.abs(slope) - l1, np.abs(slope + l1 * np.sign(coefficients))).max())

    def _objective(self, coefficients: np.ndarray, lam: float) -> float:
        (l1, l2), logits = self._penalties(lam), self._logits(coefficients)
        loss = (logsumexp(logits, axis=0) - logits[self.codes, np.arange(len(self.codes))]).mean()
        return float(loss + (l1 * np.abs(coefficients) + l2 / 2 * coefficients**2).sum())

    def warm_start(self, lam: float) -> np.ndarray:
        """Proximal steps with momentum on minibatches. If they don't beat one full step, that is used instead."""
        if len(self.codes) < _WARM_ROWS:
            return self.start
        l1, l2 = self._penalties(lam)
        first, size = next(self.steps(lam, self.start))
        size /= 4 * (1 - _WARM_MOMENTUM)  # the heavy ball, with a quarter of the step that the line search allows
        order = generator("head batches").permutation(len(self.codes))
        batches = [(self.design[rows], self.codes[rows]) for rows in np.array_split(order, _WARM_BATCHES)]
        current, velocity = first, np.zeros_like(first)
        for design, codes in batches * _WARM_EPOCHS:
            velocity += (1 - _WARM_MOMENTUM) * (_loss_gradient(current @ design.T, design, codes)[0] - velocity)
            current = _shrink(current - size * velocity, size * l1, size * l2)
        return min(first, current, key=lambda coefficients: self._objective(coefficients, lam))

    def steps(self, lam: float, start: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """The coefficients after each step, and its size."""
        l1, l2 = self._penalties(lam)
        current = ahead = start
        logits = logits_ahead = self._logits(start)
        size, age = 1.0, 1.0
        for count in range(1, MAX_STEPS + 1):
            gradient, probabilities = self._gradient(logits_ahead)
            size *= 1.1
            for _ in range(60):
                new = _shrink(ahead - size * gradient, size * l1, size * l2)
                change = new - ahead
                logit_change = self._logits(change)
                if _curvature(probabilities, logit_change) <= np.square(change).sum() / (2 * size):
                    break
                size /= 2
            age = 1.0 if np.vdot(change, new - current) < 0 else age  # the momentum points uphill
            next_age = (1 + (1 + 4 * age**2) ** 0.5) / 2
            momentum, age = (age - 1) / next_age, next_age
            new_logits = logits_ahead + logit_change
            if count % 100 == 0:  # sums of changes drift in float32
                new_logits, logits = self._logits(new), self._logits(current)
            ahead = new + momentum * (new - current)
            logits_ahead = new_logits + momentum * (new_logits - logits)
            current, logits = new, new_logits
            yield current, size

    def solve(self, lam: float, start: np.ndarray, tolerance: float) -> tuple[np.ndarray, bool]:
        coefficients = start
        for count, (coefficients, _) in enumerate(self.steps(lam, start), 1):
            if count % 15 == 0 and self.violation(coefficients, self._logits(coefficients), lam) <= tolerance:
                return coefficients, True
        return coefficients, False

    def largest_useful_lam(self) -> float:
        """Above this, every weight is 0."""
        return float(np.abs(self._gradient(self._logits(self.start))[0][:, :-1]).max() / max(self.l1_ratio, 1e-3))

    def head(self, coefficients: np.ndarray, lam: float, converged: bool) -> Head:
        weights = coefficients[:, :-1] / self.spread
        return Head(weights, coefficients[:, -1] - weights @ self.mean, lam, converged)


def _loss_gradient(logits: np.ndarray, design: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient of the mean cross-entropy, and the probabilities."""
    probabilities, own_class = logits - logits.max(axis=0), (codes, np.arange(len(codes)))
    np.exp(np.maximum(probabilities, -40, out=probabilities), out=probabilities)  # denormal numbers are slow
    probabilities /= probabilities.sum(axis=0)
    own = probabilities[own_class]
    probabilities[own_class] -= 1
    gradient = probabilities @ design / len(design)
    probabilities[own_class] = own
    return gradient, probabilities


def _shrink(values: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> np.ndarray:
    """The elastic net's proximal map."""
    return (values - np.clip(values, -l1, l1)) / (1 + l2)


def _curvature(probabilities: np.ndarray, change: np.ndarray) -> float:
    """How far the loss rises above its tangent. Found directly: a difference of float32 losses would be noise."""
    centred = change - np.einsum("cn,cn->n", probabilities, change)
    with np.errstate(over="ignore", invalid="ignore"):
        excess = np.expm1(centred)
        excess -= centred
        return float(np.log1p(np.einsum("cn,cn->n", probabilities, excess)).mean())


def fit_elastic_net(
    scores: np.ndarray,
    codes: np.ndarray,
    class_count: int,
    *,
    lam: float = 7e-4,
    l1_ratio: float = 0.99,
    nec: float | None = None,
    tolerance: float = TOLERANCE,
) -> Head:
    """With `nec`, `lam` is lowered along a warm-started path until the head has about that many weights a class."""
    problem = HeadProblem(scores, codes, class_count, l1_ratio)
    lam, start = (lam, problem.warm_start(lam)) if nec is None else _lam_for(problem, nec, tolerance)
    coefficients, converged = problem.solve(lam, start, tolerance)
    return problem.head(coefficients, lam, converged)


def _lam_for(problem: HeadProblem, nec: float, tolerance: float) -> tuple[float, np.ndarray]:
    """Halve lam until there are too many weights, then interpolate. A head may stay sparser than asked even at 1e-5."""
    sparse, dense = (max(problem.largest_useful_lam(), 1e-5), 0.0), None  # each a lam and its NEC
    coefficients, best = problem.start, (nec, sparse[0], problem.start)
    for _ in range(25):
        lam = sparse[0] / 2
        if dense:
            share = np.clip((nec - sparse[1]) / max(dense[1] - sparse[1], 1e-9), 0.2, 0.8)
            lam = float(sparse[0] * (dense[0] / sparse[0]) ** share)
        coefficients, _ = problem.solve(lam, coefficients, float(np.clip(tolerance, lam / 100, lam / 10)))
        found = np.count_nonzero(coefficients[:, :-1]) / len(coefficients)
        best = min((abs(found - nec), lam, coefficients), best, key=lambda tried: tried[0])
        sparse, dense = ((lam, found), dense) if found < nec else (sparse, (lam, found))
        if best[0] <= 0.02 * nec or sparse[0] < 1e-5 or (dense and sparse[0] < 1.02 * dense[0]):
            break
    return best[1], best[2]
