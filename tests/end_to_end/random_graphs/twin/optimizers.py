"""The optimizers, on the tensors that files hold. Each gives the direction of a step."""

import numpy as np

RATE = 0.03
WEIGHT_DECAY = 0.1
CLIP_NORM = 1
BETAS = 0.9, 0.75
# At the usual 1e-8, Adam would magnify the rounding of a gradient near zero into a whole step.
EPSILON = 0.03
FLAGS = [
    *("--lr", RATE, "--weight-decay", WEIGHT_DECAY, "--clip-norm", CLIP_NORM),
    *("--beta1", BETAS[0], "--beta2", BETAS[1], "--epsilon", EPSILON),
]


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


def decay(value):
    return WEIGHT_DECAY * value * (value.ndim >= 2)


def smoothed(state: dict, name: str, share, x):
    state[name] = share * state.get(name, 0) + (1 - share) * x
    return state[name]


def sgd(value, gradient, state, step):
    return gradient + decay(value)


def momentum(value, gradient, state, step):
    state["velocity"] = 0.9 * state.get("velocity", 0) + gradient
    return state["velocity"] + decay(value)


def adamw(value, gradient, state, step):
    mean = smoothed(state, "mean", BETAS[0], gradient) / (1 - BETAS[0] ** step)
    square = smoothed(state, "square", BETAS[1], gradient**2) / (1 - BETAS[1] ** step)
    return mean / (np.sqrt(square) + EPSILON) + decay(value)


def lamb(value, gradient, state, step):
    direction = adamw(value, gradient, state, step)
    return direction * (rms(value) / rms(direction) if rms(value) and rms(direction) else 1)


def adafactor(value, gradient, state, step):
    share, squares = 1 - step**-0.8, gradient**2 + 1e-30
    if value.ndim < 2:
        estimate = smoothed(state, "square", share, squares)
    else:
        rows = smoothed(state, "rows", share, squares.mean(-1, keepdims=True))
        columns = smoothed(state, "columns", share, squares.mean(-2, keepdims=True))
        estimate = rows * columns / rows.mean(-2, keepdims=True)
    direction = gradient / np.sqrt(estimate)
    return direction * max(rms(value), 1e-3) / max(rms(direction), 1) + decay(value)


OPTIMIZERS = {
    optimizer.__name__: optimizer for optimizer in (sgd, momentum, adamw, lamb, adafactor)
}
