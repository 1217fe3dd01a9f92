"""Functions of one float, and their derivatives, from tiny arguments to large ones."""

import numpy as np
import pytest
from support.commands import build, write_model
from support.cuda import build_emulated, needs_nvcc
from support.training import train, write_weights

SIZES = np.float32([1e-12, 1e-7, 1e-4, 0.01, 0.3, 1, 7, 30])
ANY, POSITIVE = np.concatenate([SIZES, -SIZES]), np.concatenate([SIZES, 3 * SIZES])
FUNCTIONS = {
    "exp": (ANY, np.exp, np.exp),
    "expm1": (ANY, np.expm1, np.exp),
    "log1p": (POSITIVE, np.log1p, lambda x: 1 / (1 + x)),
    "sqrt": (POSITIVE, np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "sin": (ANY, np.sin, np.cos),
}
# A probe's gradient is the value that it multiplies.
BODY = 'Dim n{"n", 16};\nTensor loss = constant(0);\n{}\nm.minimize(loss);'
TERM = (
    'loss += sum(NAME(m.parameter("NAME", {n}, ones())) * m.parameter("NAME.probe", {n}, ones()));'
)


@pytest.mark.parametrize("make", [build, pytest.param(build_emulated, marks=needs_nvcc)])
def test_agree_with_numpy(make, tmp_path):
    terms = "\n".join(TERM.replace("NAME", name) for name in FUNCTIONS)
    model = write_model(tmp_path / "functions.cc", BODY.replace("{}", terms))
    executable = make(model, tmp_path / "train", "--mesh", "x:2", "--layout", "n:x")
    points = write_weights(tmp_path / "points", {name: x for name, (x, *_) in FUNCTIONS.items()})
    found = train(executable, "--init", points, "--init-partial", "--steps", 1).gradients
    for name, (x, value, slope) in FUNCTIONS.items():
        exact = x.astype(float)
        np.testing.assert_allclose(found[f"{name}.probe"], value(exact), rtol=1e-5, err_msg=name)
        np.testing.assert_allclose(found[name], slope(exact), rtol=1e-5, err_msg=name)
