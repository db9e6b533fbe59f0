"""The head h: multinomial regression with an elastic-net penalty, on standardised scores.

    minimise  mean cross-entropy + lam * (l1_ratio * |W|_1 + (1 - l1_ratio) / 2 * |W|_2^2),  bias unpenalised

Accelerated proximal gradient (Beck and Teboulle, 2009) with adaptive steps and restarts. It stops when no
coefficient violates its optimality condition by more than `tolerance`. Large problems start from a few epochs of
minibatch steps, which get near the optimum much sooner but never reach it.

Rows that don't fit in memory enter through their gradient, a pass at a time, as in DANE (Shamir et al., 2014).
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import logsumexp

from cbm_audit.core.parallel import sum_all
from cbm_audit.core.seeds import generator
from cbm_audit.solvers.basis import spread_of
from cbm_audit.solvers.linear import Linear
from cbm_audit.solvers.streamed import Block, Sums

TOLERANCE = 1e-5
LOOSE_TOLERANCE = 1e-4  # on many rows, a last digit of the weights costs minutes, and changes hardly any prediction
MAX_STEPS = 20_000
_PASSES = 20
_LEAST_DAMPING = 1e-4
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
        self.design = self._design_of(scores)
        self.codes, self.l1_ratio = codes, l1_ratio
        self.start = np.zeros((class_count, self.design.shape[1]), dtype=np.float32)
        self.start[:, -1] = np.log(np.bincount(codes, minlength=class_count) / len(codes) + 1e-12)
        self.tilt, self.damping = np.zeros_like(self.start), 0.0  # these add <tilt, W> + damping / 2 |W|^2 to the loss

    def _design_of(self, scores: np.ndarray) -> np.ndarray:
        design = np.ones((len(scores), scores.shape[1] + 1), dtype=np.float32)
        design[:, :-1] = (scores - self.mean) / self.spread
        return design

    def _logits(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients @ self.design.T

    def _gradient(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, probabilities = _loss_gradient(logits, self.design, self.codes)
        return gradient + self.tilt, probabilities

    def _penalties(self, lam: float) -> tuple[np.ndarray, np.ndarray]:
        penalised = np.append(np.ones(self.design.shape[1] - 1), 0).astype(np.float32)
        return float(lam * self.l1_ratio) * penalised, float(lam * (1 - self.l1_ratio)) * penalised + self.damping

    def violation(self, coefficients: np.ndarray, gradient: np.ndarray, lam: float) -> float:
        l1, l2 = self._penalties(lam)
        slope = gradient + l2 * coefficients
        return float(np.where(coefficients == 0, np.abs(slope) - l1, np.abs(slope + l1 * np.sign(coefficients))).max())

    def _penalty(self, coefficients: np.ndarray, lam: float) -> float:
        l1, l2 = self._penalties(lam)
        return float((l1 * np.abs(coefficients) + l2 / 2 * coefficients**2).sum())

    def _objective(self, coefficients: np.ndarray, lam: float) -> float:
        return _loss(self._logits(coefficients), self.codes) + self._penalty(coefficients, lam)

    def _gradient_at(self, coefficients: np.ndarray) -> np.ndarray:
        return self._gradient(self._logits(coefficients))[0]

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
            if count % 15 == 0 and self.violation(coefficients, self._gradient_at(coefficients), lam) <= tolerance:
                return coefficients, True
        return coefficients, False

    def _block_sums(self, coefficients: np.ndarray, block: Block) -> Sums:
        scores, codes = block()
        return _sums(coefficients, self._design_of(scores), codes)

    def _of_all_rows(self, coefficients: np.ndarray, lam: float, further: Sequence[Block]) -> tuple[float, np.ndarray]:
        """Take one pass, and return the objective and the loss's gradient."""
        own = partial(_sums, coefficients, self.design, self.codes)
        count, loss, gradient = sum_all([own, *(partial(self._block_sums, coefficients, block) for block in further)])
        return float(loss / count) + self._penalty(coefficients, lam), (gradient / count).astype(np.float32)

    def solve_with(
        self, further: Sequence[Block], lam: float, start: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, bool]:
        """Solve for the rows in memory and the further ones together.

        Each step solves the problem in memory, tilted so that its gradient is that of all rows. It is damped, and
        more so after a step that didn't help, since the rows in memory only estimate the curvature.
        """
        best, (lowest, gradient) = start, self._of_all_rows(start, lam, further)
        tilted, damping = copy(self), _LEAST_DAMPING
        for _ in range(_PASSES):
            if (violation := self.violation(best, gradient, lam)) <= tolerance:
                break
            tilted.tilt, tilted.damping = gradient - self._gradient_at(best) - damping * best, damping
            tried, _ = tilted.solve(lam, best, violation / 10)
            objective, its_gradient = self._of_all_rows(tried, lam, further)
            if objective < lowest:
                best, lowest, gradient = tried, objective, its_gradient
                damping = max(damping / 2, _LEAST_DAMPING)
            else:
                damping *= 8
        return best, self.violation(best, gradient, lam) <= tolerance

    def largest_useful_lam(self) -> float:
        """Above this, every weight is 0."""
        return float(np.abs(self._gradient_at(self.start)[:, :-1]).max() / max(self.l1_ratio, 1e-3))

    def head(self, coefficients: np.ndarray, lam: float, converged: bool) -> Head:
        weights = coefficients[:, :-1] / self.spread
        return Head(weights, coefficients[:, -1] - weights @ self.mean, lam, converged)


def _loss(logits: np.ndarray, codes: np.ndarray) -> float:
    return float((logsumexp(logits, axis=0) - logits[codes, np.arange(len(codes))]).mean(dtype=np.float64))


def _sums(coefficients: np.ndarray, design: np.ndarray, codes: np.ndarray) -> Sums:
    """The number of rows, and the sums over them of the cross-entropy and its gradient."""
    logits, count = coefficients @ design.T, np.float64(len(codes))
    return np.array(count), np.array(count * _loss(logits, codes)), count * _loss_gradient(logits, design, codes)[0]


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
    further: Sequence[Block] = (),
) -> Head:
    """Fit a head to (n, K) scores and (n,) classes, and to the `further` blocks of both that aren't in memory.

    With `nec`, `lam` is lowered along a warm-started path until the head has about that many weights a class.
    """
    problem = HeadProblem(scores, codes, class_count, l1_ratio)
    lam, start = (lam, problem.warm_start(lam)) if nec is None else _lam_for(problem, nec, tolerance)
    coefficients, converged = problem.solve(lam, start, tolerance)
    if further:
        coefficients, converged = problem.solve_with(further, lam, coefficients, max(tolerance, LOOSE_TOLERANCE))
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
