import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import d2l_ext
from d2l_ext import backends, get_data_ch11, train_ch11
from d2l_ext.compiler import tasks
from d2l_ext.errors import UserError
from d2l_ext.fused import fused_adadelta
from d2l_ext.rules.adadelta import adadelta, init_adadelta_states

RHO = {"rho": 0.9}


@pytest.fixture(
    scope="module", params=[name for name in backends.NAMES if backends.installed(name)]
)
def backend(request):
    return backends.get(request.param)


def problem(backend, shapes, dtype="float32"):
    """Seeded parameters with gradients, and zero states."""
    random = np.random.default_rng(0)
    params = [backend.parameter(random.normal(size=shape), dtype) for shape in shapes]
    for p in params:
        backend.set_gradient(p, random.normal(size=tuple(p.shape)))
    return params, [tuple(backend.array(np.zeros(shape), dtype) for _ in "su") for shape in shapes]


def flat(params, states):
    return np.concatenate([backends.to_numpy(a).ravel() for a in [*params, *sum(states, ())]])


def after(rule, backend, shapes, hyperparams=RHO, dtype="float32", steps=2):
    params, states = problem(backend, shapes, dtype)
    for _ in range(steps):
        rule(params, states, hyperparams)
    return flat(params, states)


def awkward_gradients(dtype):
    """1,000 steps of 11 kinds of gradient, 19 of each, so that both vector and tail code run."""
    random = np.random.default_rng(1)
    scales = np.array([0, 1e-42, 1e-20, 1e-8, 1, 1e8, 1e18, 1e30, 1, 1, 1])
    g = random.normal(size=(1000, 11, 19)) * scales[:, None]
    g[:, 8] *= random.random((1000, 19)) < 0.01  # sparse
    g[5:, 9] = 0  # falls silent, so its averages decay through the subnormal numbers
    g[:, 10] *= 10.0 ** random.integers(-30, 15, (1000, 19))
    return g.astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_matches_the_plain_rule_for_1000_steps_of_awkward_gradients(backend, dtype):
    ends = []
    for rule in (adadelta, fused_adadelta):
        params, states = problem(backend, [(11, 19)], dtype)
        for g in awkward_gradients(dtype):
            backend.set_gradient(params[0], g)
            rule(params, states, RHO)
        ends.append(flat(params, states))
    assert not np.isnan(ends[0]).any()
    assert_allclose(ends[1][11 * 19 :], ends[0][11 * 19 :], rtol=1e-6, atol=1e-30)
    assert_allclose(ends[1][: 11 * 19], ends[0][: 11 * 19], rtol=0, atol=1e-6)


def test_first_step_is_the_one_worked_by_hand(backend):
    params, states = problem(backend, [(1,)], "float64")
    params[0][:], params[0].grad[:] = 1, 4
    fused_adadelta(params, states, {"rho": 0.5, "eps": 1, "lr": 0.75})
    # s = 16 / 2, d = sqrt(0 + 1) / sqrt(8 + 1) * 4, and u takes d before the rate.
    assert_allclose(flat(params, states), [0, 8, 8 / 9], atol=1e-15)


@given(
    shapes=st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=3), min_size=1, max_size=3),
    rho=st.integers(0, 999).map(lambda n: n / 1000),
    eps=st.sampled_from([1e-38, 1e-12, 1e-6, 1]),
    lr=st.sampled_from([0, 0.1, 1, 7]),
)
def test_matches_the_plain_rule_for_any_shapes_and_settings(backend, shapes, rho, eps, lr):
    settings = {"rho": rho, "eps": eps, "lr": lr}
    expected = after(adadelta, backend, shapes, settings)
    atol = 1e-6 if backend.NAME == "torch" else 1e-37  # its square root can be off in the last bit
    assert_allclose(after(fused_adadelta, backend, shapes, settings), expected, 1e-6, atol)


def test_nan_in_one_gradient_stays_visible_and_local(backend):
    params, states = problem(backend, [(40,)])
    params[0].grad[3] = np.nan
    fused_adadelta(params, states, RHO)
    assert np.flatnonzero(np.isnan(backend.view(params[0]))).tolist() == [3]


@pytest.mark.skipif(not tasks.ON_X86, reason="only x86 needs the flush")
def test_subnormals_are_flushed_inside_the_step_only(backend):
    params, states = problem(backend, [(40,)])
    params[0].grad[:], states[0][0][:] = 0, 1.2e-38
    fused_adadelta(params, states, RHO)
    assert not backend.view(states[0][0]).any()
    assert (np.float32([1.2e-38]) * np.float32(0.5)).view(np.uint32) != 0


def test_scalars_empty_arrays_and_mixed_types_in_one_call(backend, capsys):
    with backend.stepping():
        singles, single_states = problem(backend, [(), (3,), (0, 2)])
        doubles, double_states = problem(backend, [(4,)], "float64")
        fused_adadelta([*singles, *doubles], [*single_states, *double_states], RHO)
        fused_adadelta([], [], RHO)
        assert_allclose(
            flat(singles, single_states), after(adadelta, backend, [(1,), (3,)], steps=1), 1e-6
        )
        expected = after(adadelta, backend, [(4,)], RHO, "float64", 1)
        assert_allclose(flat(doubles, double_states), expected, 1e-15)
        fused_adadelta(singles, single_states, {"rho": np.array(0.9)})
    assert capsys.readouterr().err == ""


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(tasks, "thread_limit", lambda: 3)


LARGE = [(301, 1001), (2,), (1,)]


def test_threads_cover_every_element_once(backend, three_threads):
    expected = after(adadelta, backends.get("numpy"), LARGE)
    assert_array_equal(after(fused_adadelta, backend, LARGE), expected)


def kernel_on_numpy_arrays():
    numpy = backends.get("numpy")
    p, g, s, u = np.ones((4, 400_000), np.float32)
    fused_adadelta([numpy.as_parameter(p, g)], [(s, u)], {"rho": 0.5, "eps": 1})
    assert not p.any()


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_survive_concurrent_callers_and_a_fork(three_threads):
    with ThreadPoolExecutor(4) as pool:
        for call in [pool.submit(kernel_on_numpy_arrays) for _ in range(8)]:
            call.result()
    child = multiprocessing.get_context("fork").Process(target=kernel_on_numpy_arrays, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.mxnet
def test_waits_for_mxnets_pending_writers_and_readers():
    backend = backends.get("mxnet")
    mx = backend.mx

    def slow_one():
        x = mx.np.full((512, 512), 1 / 512)
        for _ in range(6):
            x = mx.np.dot(x, x)
        return x.sum(axis=0)[:5]

    ends = []
    for rule in (adadelta, fused_adadelta, fused_adadelta):  # the first fused call may be slow
        params, states = problem(backend, [(5,)])
        params[0].grad[:] = slow_one()
        earlier = params[0] * slow_one()
        rule(params, states, RHO)
        ends.append([*flat(params, states), *earlier.asnumpy()])
    assert ends[0] == ends[1] == ends[2]


@pytest.mark.parametrize(
    ("make_state", "error", "message"),
    [
        (lambda p, s, new: (s, s), UserError, "shares memory"),
        (lambda p, s, new: (s, p), UserError, "shares memory"),
        (lambda p, s, new: (s, p.grad), UserError, "shares memory"),
        (lambda p, s, new: ((b := new((3, 3)))[:2], b[1:]), UserError, "shares memory"),
        (lambda p, s, new: s, UserError, "pair of arrays"),
        (lambda p, s, new: (s, new((3, 2))), UserError, r"state 1 is .*32 of shape \(3, 2\)"),
        (lambda p, s, new: (s, new((2, 3), "float64")), UserError, r"state 1 is \S*float64"),
        (lambda p, s, new: (s, new((2, 3), "float16")), UserError, r"state 1 is \S*float16"),
        (lambda p, s, new: (s, new((2, 3), "int32")), UserError, r"state 1 is \S*int32"),
        (lambda p, s, new: (s, [0] * 6), TypeError, "state 1 must be an array of the same"),
    ],
)
def test_refuses_a_bad_state_before_changing_anything(backend, make_state, error, message):
    params, states = problem(backend, [(4,), (2, 3)])
    before = flat(params, states)

    def new(shape, dtype="float32"):
        return backend.array(np.zeros(shape), dtype)

    with pytest.raises(error, match=message):
        fused_adadelta(params, [states[0], make_state(params[1], states[1][0], new)], RHO)
    assert_array_equal(flat(params, states), before)


def test_refuses_bad_parameters_and_settings(backend):
    params, states = problem(backend, [(4,)])
    with pytest.raises(UserError, match="each of 1 parameters, got 0"):
        fused_adadelta(params, [], RHO)
    with pytest.raises(UserError, match="attach_grad"):
        fused_adadelta([backend.array(np.zeros(4))], states, RHO)
    with pytest.raises(TypeError, match="parameter 0 must be an array"):
        fused_adadelta([[0] * 4], states, RHO)
    with pytest.raises(UserError, match="rho must be"):
        fused_adadelta(params, states, {"rho": 1.5})
    with pytest.raises(UserError, match="eps must be above 0"):
        fused_adadelta(params, states, {"rho": 0.9, "eps": 0})


def test_refuses_a_strided_view(backend):
    if backend.NAME == "mxnet":
        pytest.skip("MXNet's transpose is a copy")
    params, [(s, u)] = problem(backend, [(3, 3)])
    with pytest.raises(UserError, match=r"state 0 is .*, not contiguous"):
        fused_adadelta(params, [(s, u.T)], RHO)


def test_the_books_functions_take_it():
    data, dim = get_data_ch11(n=100)
    states = init_adadelta_states(dim)
    plain = train_ch11(adadelta, states, {"rho": 0.8, "lr": 0.5}, data, dim, plot=False).loss
    fused = train_ch11(fused_adadelta, states, {"rho": 0.8, "lr": 0.5}, data, dim, plot=False)
    swept = d2l_ext.sweep(
        fused_adadelta, init_adadelta_states, {"rho": [0.5, 0.8], "lr": [0.5]}, data, dim
    )
    assert [fused.loss, swept.loss.iloc[-1]] == pytest.approx([plain] * 2, abs=1e-6)


@pytest.mark.torch
def test_steps_a_torch_module_and_autograd_notices():
    torch = backends.get("torch").torch
    ours, theirs = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())
    optimizer, x = torch.optim.Adadelta(theirs.parameters(), eps=1e-5), torch.ones(4, 3)
    states = [(torch.zeros_like(p), torch.zeros_like(p)) for p in ours.parameters()]
    for _ in range(5):
        for net in (ours, theirs):
            net.zero_grad()
            net(x).square().sum().backward()
        stale = ours.weight.square().sum()
        fused_adadelta(ours.parameters(), states, RHO)
        optimizer.step()
    assert_allclose(ours.weight.detach(), theirs.weight.detach(), atol=1e-6)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()
