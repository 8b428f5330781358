import math

import numpy as np
import pytest
import torch
from torch import tensor
from torch.distributions import Categorical, Normal, TanhTransform, TransformedDistribution
from torch.testing import assert_close

from ding_like.ops.distributions import (
    categorical_log_prob_entropy,
    gaussian_log_prob_entropy,
    sample_categorical,
    squashed_gaussian,
    tanh_saturation,
)
from ding_like.ops.projection import project
from ding_like.ops.returns import discounted_sum, gae
from ding_like.ops.statistics import RunningMoments, standardize
from ding_like.policy.common.value_scale import PopArt, make_value_scale


def test_gae_by_hand():
    # TD errors: 1 + .5*4 - 2 = 1; 2 + .5*10 - 4 = 3 (truncated); 3 - 100 = -97 (terminated).
    reward, value, next_value = tensor([1.0, 2, 3]), tensor([2.0, 4, 100]), tensor([4.0, 10, 7])
    result = gae(reward, value, next_value, tensor([False, False, True]), tensor([False, True, False]), 0.5, 0.5)
    assert result.tolist() == [1.75, 3, -97]


@pytest.mark.parametrize("length", [1, 2, 3, 7, 64, 65])
def test_discounted_sum_equals_the_recurrence(length):
    torch.manual_seed(length)
    terms, decay = torch.randn(length, 3), torch.rand(length, 3) * (torch.rand(length, 3) > 0.1)
    expected = [torch.zeros(3)]
    for t in reversed(range(length)):
        expected.insert(0, terms[t] + decay[t] * expected[0])
    assert_close(discounted_sum(terms, decay), torch.stack(expected[:-1]))


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [(0, 1, [0.2, 0.3, 0.5]), (5, 0, [0, 0, 1]), (0, 0, [0, 1, 0]), (-5, 0, [1, 0, 0]), (0.25, 0.5, [0.05, 0.5, 0.45])],
)
def test_projection_by_hand(reward, discount, expected):
    result = project(tensor([[0.2, 0.3, 0.5]]), tensor([float(reward)]), tensor([float(discount)]), -1, 1)
    assert result[0].tolist() == pytest.approx(expected, abs=1e-6)


def test_projection_keeps_mass_and_mean():
    torch.manual_seed(0)
    p, reward, atoms = torch.randn(100, 51).softmax(-1), torch.rand(100) * 2 - 1, torch.linspace(-10, 10, 51)
    result = project(p, reward, torch.full((100,), 0.9), -10, 10)
    assert_close(result.sum(-1), torch.ones(100))
    assert_close(result @ atoms, reward + 0.9 * (p @ atoms), atol=1e-4, rtol=0)


@pytest.mark.parametrize("sign", [1, -1])
def test_saturated_tanh(sign):
    mu = tensor([[20.0 * sign]], requires_grad=True)
    action, log_p = squashed_gaussian(mu, torch.ones(1, 1), torch.zeros(1, 1))
    assert (action.item(), log_p.item()) == (sign, pytest.approx(37.695, abs=1e-3))
    assert torch.autograd.grad(log_p, mu)[0].item() == pytest.approx(2 * sign)


def test_distributions_agree_with_torch():
    torch.manual_seed(0)
    mu, sigma, noise = torch.randn(9, 3) / 2, torch.rand(9, 3) + 0.1, torch.randn(9, 3) / 2
    normal, index = Normal(mu, sigma), torch.randint(3, (9,))
    assert_close(
        gaussian_log_prob_entropy(mu, sigma, noise), (normal.log_prob(noise).sum(-1), normal.entropy().sum(-1))
    )
    categorical = Categorical(logits=mu)
    assert_close(categorical_log_prob_entropy(mu, index), (categorical.log_prob(index), categorical.entropy()))
    action, log_p = squashed_gaussian(mu, sigma, noise)
    assert_close(log_p, TransformedDistribution(normal, TanhTransform()).log_prob(action).sum(-1), atol=1e-4, rtol=0)


def test_sampling_follows_the_probabilities():
    p = tensor([0.1, 0.2, 0.7])
    draws = sample_categorical(p.log().expand(40_000, 3), torch.Generator().manual_seed(0))
    assert_close(draws.bincount() / 40_000, p, atol=0.01, rtol=0)


@pytest.mark.parametrize(("centre", "scale"), [(0, 1), (1000, 1), (0, 1e-6), (0, 1e6)])
def test_running_moments_equal_those_of_all_rows(centre, scale):
    data, moments = np.random.default_rng(0).normal(centre, scale, (100, 2)), RunningMoments((2,))
    for part in np.split(data, [1, 3, 40]):
        moments.update(part)
    np.testing.assert_allclose(moments.mean, data.mean(0), rtol=1e-6)
    np.testing.assert_allclose(moments.std, data.std(0), rtol=1e-6)


def test_constants_are_not_blown_up():
    moments = RunningMoments()
    moments.update(np.full(7, 0.1))
    assert moments.std == 1
    assert standardize(torch.ones(4)).tolist() == [0] * 4
    assert standardize(tensor([3.0])).tolist() == [0]
    assert standardize(tensor([1.0, 3.0])).tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("name", "encoded"), [(None, 8), ("baseline", 4), ("symlog", math.log(9)), ("value_rescale", 2.08)]
)
def test_value_scales(name, encoded):
    scale, values = make_value_scale(name, None), tensor([-500.0, -1, 0, 0.01, 8])
    scale.observe(tensor([-2.0, 2.0]))
    assert scale.encode(values)[-1].item() == pytest.approx(encoded)
    assert_close(scale.decode(scale.encode(values)), values, rtol=1e-4, atol=1e-5)


def test_popart_changes_units_and_keeps_values():
    critic, x = torch.nn.Linear(3, 1), torch.randn(5, 3)
    scale = PopArt(lambda: critic)
    before = scale.decode(critic(x))
    for _ in range(20):
        scale.observe(tensor([90.0, 110.0]))
    assert_close(scale.encode(tensor([90.0, 110.0])), tensor([-1.0, 1.0]), atol=1e-2, rtol=0)
    assert_close(scale.decode(critic(x)), before, atol=1e-3, rtol=0)


def test_the_saturation_penalty_keeps_its_gradient_where_tanh_has_lost_its_own():
    assert_close(tanh_saturation(tensor([[0.0, 0.0], [0.6, -0.8]])), tensor([0, -math.log(0.64 * 0.36)]))
    before_tanh = tensor([[5.0, -5.0]], requires_grad=True)
    tanh_saturation(before_tanh.tanh()).backward()
    assert_close(before_tanh.grad, tensor([[2.0, -2.0]]), atol=0.02, rtol=0)
    assert tanh_saturation(tensor([[1.0, 3.0]])).isfinite()  # a user's actor may lack the tanh
