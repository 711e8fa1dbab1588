"""The update rules. Most work out a few constants in float64, and hand over to a formula."""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.kernels.power_sums import power_sums, root
from ndgrad.operator.tiers import tunable
from ndgrad.operator.updates import formulas, noise
from ndgrad.operator.updates.step import Step, update_all
from ndgrad.operator.updates.update_operator import as_bound, update_operator

_fused_on_rows = tunable(cpu="updates.rowwise", by="step", least=1 << 12)


@update_operator()
def sgd(xp: Xp, step: Step) -> None:
    step.apply(xp, formulas.sgd)


@update_operator("mom")
def sgd_mom(xp: Xp, step: Step, momentum: float) -> None:
    step.apply(xp, formulas.sgd_mom, momentum)


@update_operator("mom")
def nag_mom(xp: Xp, step: Step, momentum: float) -> None:
    step.apply(xp, formulas.nag_mom, momentum)


@update_operator()
def signsgd(xp: Xp, step: Step) -> None:
    step.apply(xp, formulas.signsgd)


@update_operator("mom")
def signum(xp: Xp, step: Step, momentum: float, wd_lh: float) -> None:
    step.apply(xp, formulas.signum, momentum, 1 - momentum, wd_lh)


@update_operator("mom", "previous")
def dcasgd(xp: Xp, step: Step, momentum: float, lamda: float) -> None:
    step.apply(xp, formulas.dcasgd, momentum, lamda)


@update_operator(fills=True)
def sgld(xp: Xp, step: Step, seed: float, t: float) -> None:
    if step.lr < 0:
        raise ValueError(f"lr is the variance of the noise, so it cannot be {step.lr}")
    key = np.random.SeedSequence([int(seed), int(t)]).generate_state(1, np.uint64).item()
    if step.slots is None or step.lazy:
        return _noisy_step(xp, step, key)
    with step.as_dense(xp) as (grad, buffers):
        settings = step.rescale, step.clip, step.lr, step.wd
        _noisy_step(xp, Step(buffers, grad, None, False, settings), key)


@tunable(cpu="updates.noise", by="step", least=1 << 12)
def _noisy_step(xp: Xp, step: Step, key: int) -> None:
    with step.as_dense(xp) as (grad, (weight,)):
        numbers = step.rescale, step.clip, step.lr / 2, step.wd
        update_all(xp, formulas.sgd, weight, (), grad, numbers)
        shocks = noise.normal(xp, *noise.uniforms(xp, key, weight.size)).reshape(weight.shape)
        weight += math.sqrt(step.lr) * shocks


@update_operator("mean", "var")
def adam(xp: Xp, step: Step, beta1: float, beta2: float, epsilon: float) -> None:
    step.apply(xp, formulas.adam, beta1, 1 - beta1, beta2, 1 - beta2, epsilon)


@update_operator("mean", "var")
def adamw(xp: Xp, step: Step, beta1: float, beta2: float, epsilon: float, eta: float) -> None:
    step.lr, step.wd = eta * step.lr, eta * step.wd
    step.apply(xp, formulas.adamw, beta1, 1 - beta1, beta2, 1 - beta2, epsilon)


@update_operator("mean", "peak")
def adamax(xp: Xp, step: Step, beta1: float, beta2: float) -> None:
    step.apply(xp, formulas.adamax, beta1, 1 - beta1, beta2, _tiny(step))


@update_operator("mean", "var")
def nadam(
    xp: Xp,
    step: Step,
    beta1: float,
    beta2: float,
    epsilon: float,
    t: float,
    g_share: float,
    m_share: float,
) -> None:
    averages = beta1, 1 - beta1, beta2, 1 - beta2
    step.apply(xp, formulas.nadam, *averages, epsilon, g_share, m_share, unbias(beta2, t))


@update_operator("history")
def adagrad(xp: Xp, step: Step, epsilon: float) -> None:
    step.apply(xp, formulas.adagrad, epsilon)


@update_operator("history", per_row=True)
@_fused_on_rows
def group_adagrad(xp: Xp, step: Step, epsilon: float) -> None:
    with step.as_dense(xp) as (grad, (weight, history)):
        if not weight.size:
            return
        grad = formulas.clipped(xp, step.rescale * grad.astype(step.dtype, copy=False), step.clip)
        rows = grad.reshape(len(grad), -1)
        squares = root(xp, power_sums(xp, rows, (1,), 2, 0.0)) ** 2 / rows.shape[1]
        squares += history.reshape(-1, 1)
        history[...] = squares.reshape(history.shape)
        rows /= xp.sqrt(squares + epsilon).astype(step.dtype)
        _descend(xp, weight, grad, step.lr, step.wd)


@update_operator("squared gradients", "squared steps")
def adadelta(xp: Xp, step: Step, rho: float, epsilon: float) -> None:
    step.apply(xp, formulas.adadelta, rho, 1 - rho, epsilon)


@update_operator("n")
def rmsprop(xp: Xp, step: Step, gamma1: float, epsilon: float, clip_weights: float) -> None:
    step.apply(xp, formulas.rmsprop, gamma1, 1 - gamma1, epsilon, as_bound(clip_weights))


@update_operator("n", "g", "delta")
def rmspropalex(
    xp: Xp, step: Step, gamma1: float, gamma2: float, epsilon: float, clip_weights: float
) -> None:
    bound = as_bound(clip_weights)
    step.apply(xp, formulas.rmspropalex, gamma1, 1 - gamma1, gamma2, epsilon, bound)


@update_operator("z", "n")
def ftrl(xp: Xp, step: Step, lamda1: float, beta: float) -> None:
    if step.lr:  # it divides by the rate, and a schedule may end at zero
        step.apply(xp, formulas.ftrl, lamda1, beta, _tiny(step))


@update_operator("d", "v", "z")
def ftml(xp: Xp, step: Step, beta1: float, beta2: float, epsilon: float, t: float) -> None:
    step.lr *= unbias(beta1, t)
    if step.lr:  # as for Ftrl
        step.apply(xp, formulas.ftml, beta1, 1 - beta1, beta2, 1 - beta2, epsilon, unbias(beta2, t))


@update_operator()
def lars(xp: Xp, step: Step, eta: float, eps: float, by_rows: float) -> None:
    step.lr = _lars_rate(xp, step, eta, eps, by_rows)
    step.apply(xp, formulas.sgd)


@update_operator("mom")
def lars_mom(xp: Xp, step: Step, momentum: float, eta: float, eps: float, by_rows: float) -> None:
    step.lr = _lars_rate(xp, step, eta, eps, by_rows)
    step.apply(xp, formulas.sgd_mom, momentum)


def _lars_rate(xp: Xp, step: Step, eta: float, eps: float, by_rows: float) -> Buffer | float:
    weight = step.weight.take(step.slots, axis=0) if by_rows and step.lazy else step.weight  # type: ignore[arg-type]
    size, slope = whole_norm(xp, weight), abs(step.rescale) * whole_norm(xp, step.grad)
    return _as_number(xp, step.lr * lars_trust(xp, size, slope, step.wd, eta, eps))


def lars_trust(
    xp: Xp, size: Buffer, slope: Buffer, wd: Buffer | float, eta: float, eps: float
) -> Buffer:
    """LARS's factor on the rate, from the norms of weight and gradient; 1 if either is zero."""
    return xp.where((size > 0) & (slope > 0), eta * size / (slope + wd * size + eps), 1.0)


@update_operator("mean", "var")
def lamb_direction(
    xp: Xp, step: Step, beta1: float, beta2: float, epsilon: float, t: float
) -> None:
    """Replace the weight by the direction in which LAMB moves it. An infinite `t` has no bias."""
    step.apply(xp, formulas.lamb_direction, *lamb_constants(beta1, beta2, epsilon, t))


@update_operator("mean", "var")
@_fused_on_rows
def lamb(
    xp: Xp,
    step: Step,
    beta1: float,
    beta2: float,
    epsilon: float,
    t: float,
    lower_bound: float,
    upper_bound: float,
) -> None:
    numbers = step.rescale, step.clip, step.lr, step.wd, *lamb_constants(beta1, beta2, epsilon, t)
    with step.as_dense(xp) as (grad, (weight, *states)):
        direction = weight.copy()
        update_all(xp, formulas.lamb_direction, direction, states, grad, numbers)
        norms = whole_norm(xp, weight), whole_norm(xp, direction)
        trust = lamb_trust(xp, *norms, lower_bound, upper_bound)
        _descend(xp, weight, direction, _as_number(xp, step.lr * trust), 0.0)


def lamb_constants(beta1: float, beta2: float, epsilon: float, t: float) -> tuple[float, ...]:
    return beta1, 1 - beta1, beta2, 1 - beta2, epsilon, unbias(beta1, t), unbias(beta2, t)


def lamb_trust(xp: Xp, size: Buffer, slope: Buffer, lower: float, upper: float) -> Buffer:
    """The weight's norm, within its bounds, over the direction's; 1 if either is zero."""
    size = xp.minimum(xp.maximum(size, lower), as_bound(upper))
    return xp.where((size == 0) | (slope == 0), 1.0, size / slope)


def unbias(beta: float, t: float) -> float:
    """The factor that undoes a running average's start from zero, after `t` steps."""
    if not (t >= 1 and 0 <= beta < 1):
        raise ValueError(f"needs a step t >= 1 and a beta in [0, 1), not t={t:g} and beta={beta}")
    return 1 / (1 - math.pow(beta, t))


def whole_norm(xp: Xp, values: Buffer) -> Buffer:
    """The L2 norm of all entries, in float64, with shape (1,)."""
    return root(xp, power_sums(xp, values.reshape(-1), (0,), 2, 0.0))


def _descend(xp: Xp, weight: Buffer, direction: Buffer, lr: Buffer | float, wd: float) -> None:
    direction = direction.astype(weight.dtype, copy=False)
    update_all(xp, formulas.sgd, weight, (), direction, (1.0, math.inf, lr, wd))


def _as_number(xp: Xp, value: Buffer) -> Buffer | float:
    """On a card it stays an array, so that the host need not wait for it."""
    return value.item() if xp is np else value


def _tiny(step: Step) -> float:
    """A floor for a divisor that is zero only where its dividend is."""
    return float(np.finfo(step.dtype).tiny)
