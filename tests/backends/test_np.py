import numpy
import pytest

from d2l_ext import backends, np

INSTALLED = [name for name in backends.NAMES if backends.installed(name)]
VALUES = numpy.array([[0.5, -2.0, 3.0], [4.0, 0.25, -1.0]], "float32")


@pytest.mark.parametrize("name", INSTALLED)
@pytest.mark.parametrize(
    "expression",
    [
        "np.sqrt(np.abs(x))",
        "np.maximum(1, x) + np.minimum(x, 0.3)",
        "np.max(x, axis=0) + np.mean(x, axis=1, keepdims=True)",
        "np.linalg.norm(x) + np.linalg.norm(x, axis=0)",
        "np.where(x > 0, x, 0.5 * x)",
        "np.std(x, axis=0)",
        "np.sort(x, axis=1)",
        "np.transpose(x) @ np.eye(2)",
        "np.concatenate([x, np.zeros_like(x)], axis=1)",
    ],
)
def test_functions_follow_their_arguments_and_mean_what_numpys_do(name, expression):
    backend = backends.get(name)
    with backend.stepping():
        result = eval(expression, {"np": np, "x": backend.array(VALUES)})
        assert backends.of(result) is backend
        expected = eval(expression, {"np": numpy, "x": VALUES})
        assert backends.to_numpy(result) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", INSTALLED)
def test_new_arrays_are_float32_in_the_chosen_library(name, monkeypatch):
    monkeypatch.setenv("D2L_EXT_BACKEND", name)
    made = [np.zeros(2), np.array([1, 2]), np.random.normal(size=2), np.ones(2, dtype="float64")]
    assert {backends.of(x).NAME for x in made} == {name}
    assert [backends.to_numpy(x).itemsize for x in made] == [4, 4, 4, 8]


def test_the_default_is_mxnet_where_it_is_installed(monkeypatch):
    monkeypatch.delenv("D2L_EXT_BACKEND", raising=False)
    assert ("mxnet" if "mxnet" in INSTALLED else "numpy") == backends.default().NAME
    monkeypatch.setenv("D2L_EXT_BACKEND", "jax")
    with pytest.raises(ValueError, match="numpy, mxnet, torch"):
        np.zeros(1)


def test_a_missing_framework_says_what_to_install(monkeypatch):
    monkeypatch.setattr(backends, "installed", lambda name: False)
    with pytest.raises(ImportError, match="pip install torch"):
        backends.framework()
