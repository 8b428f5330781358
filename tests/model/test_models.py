import pytest
import torch
from torch import nn

from ding_like.model import C51DQN, DQN, PG, VAC, ContinuousQAC, PPOFModel

SHAPES = pytest.mark.parametrize("shape", [(5,), (3, 64, 48), (1, 7, 7)])
HYBRID = {"action_type_shape": 3, "action_args_shape": 2}


@SHAPES
def test_q_networks(shape):
    x = torch.randn(2, *shape)
    assert DQN(shape, 4, [8, 8, 8])(x)["logit"].shape == (2, 4)
    output = C51DQN(shape, 4, [8, 8, 8], v_min=0, v_max=2, n_atom=3)(x)
    p = output["distribution"]
    torch.testing.assert_close(p.sum(-1), torch.ones(2, 4))
    torch.testing.assert_close(output["logit"], p[..., 1] + 2 * p[..., 2])


def test_dueling_values_average_to_the_state_value():
    model, x = DQN(5, 4), torch.randn(2, 5)
    torch.testing.assert_close(model(x)["logit"].mean(-1, keepdim=True), model.head.V(model.encoder(x)))


@pytest.mark.parametrize("dueling", [True, False])
def test_init_bias_sets_the_level(dueling):
    assert (DQN(5, 4, dueling=dueling, init_bias=50.0)(torch.zeros(1, 5))["logit"] - 50).abs().max() < 1


@SHAPES
@pytest.mark.parametrize("share", [True, False])
def test_vac_modes_agree(shape, share):
    model, x = VAC(shape, 4, "discrete", share, [8, 8, 8]), torch.randn(2, *shape)
    both = model(x, "compute_actor_critic")
    assert (both["logit"].shape, both["value"].shape) == ((2, 4), (2,))
    torch.testing.assert_close(both, model(x, "compute_actor") | model(x, mode="compute_critic"))
    assert bool(set(model.actor.parameters()) & set(model.critic.parameters())) == share


def test_gaussian_heads():
    x = 100 * torch.randn(2, 5)

    def logit(**options):
        return VAC(5, 2, "continuous", **options)(x, "compute_actor")["logit"]

    assert logit()["sigma"].tolist() == [[1, 1]] * 2
    assert logit(sigma_type="fixed", fixed_sigma_value=0.5)["sigma"].tolist() == [[0.5, 0.5]] * 2
    assert len(logit(sigma_type="conditioned")["sigma"].unique()) > 1
    assert logit(bound_type="tanh")["mu"].abs().max() <= 1


def test_other_encoders():
    encoder = nn.Linear(5, 11)
    assert VAC(5, 2, encoder=encoder).encoder is encoder
    impala = VAC((3, 32, 32), 2, encoder_hidden_size_list=[4, 4, 16], impala_cnn_encoder=True)
    assert impala(torch.rand(2, 3, 32, 32), "compute_critic")["value"].shape == (2,)
    assert any(isinstance(layer, nn.MaxPool2d) for layer in impala.modules())


def test_ppof_model():
    x, model = torch.randn(2, 5), PPOFModel(5, 4, popart_head=True)
    model.critic_head.popart.mu += 3
    assert model(x, "compute_actor").shape == (2, 4)
    critic = model(x, "compute_critic")
    torch.testing.assert_close(critic["unnormalized_pred"], critic["pred"] + 3)
    torch.testing.assert_close(model(x, "compute_actor_critic")["value"], critic["pred"])


def test_pg_gives_a_distribution():
    x = torch.randn(2, 5)
    assert PG(5, 4)(x)["dist"].sample().shape == (2,)
    assert PG(5, 3, "continuous")(x)["dist"].log_prob(torch.zeros(2, 3)).shape == (2,)


@SHAPES
def test_qac(shape):
    x = 100 * torch.randn(2, *shape)
    single, twin = ContinuousQAC(shape, 3, "regression"), ContinuousQAC(shape, 3, "reparameterization", True)
    action = single(x, "compute_actor")["action"]
    assert action.shape == (2, 3) and action.abs().max() <= 1
    assert single({"obs": x, "action": action}, "compute_critic")["q_value"].shape == (2,)
    mu, sigma = twin(x, "compute_actor")["logit"]
    assert mu.shape == sigma.shape == (2, 3) and sigma.min() > 0
    first, second = twin({"obs": x, "action": action}, "compute_critic")["q_value"]
    assert first.shape == (2,) and not torch.equal(first, second)


def test_hybrid_outputs():
    x = torch.randn(2, 5)
    logit = VAC(5, HYBRID, "hybrid")(x, "compute_actor")["logit"]
    assert (logit["action_type"].shape, logit["action_args"]["mu"].shape) == ((2, 3), (2, 2))
    model = ContinuousQAC(5, HYBRID, "hybrid")
    actor = model(x, "compute_actor")
    inputs = {"obs": x, "logit": actor["logit"], "action": {"action_args": actor["action_args"]}}
    assert model(inputs, "compute_critic")["q_value"].shape == (2,)


def test_style_arguments_add_their_layers():
    kinds = {type(layer) for layer in DQN(5, 2, activation=nn.Softsign(), norm_type="BN", dropout=0.1).modules()}
    assert {nn.Softsign, nn.BatchNorm1d, nn.Dropout} <= kinds and nn.ReLU not in kinds


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: VAC(5, 2, "discreet"), "action_space"),
        (lambda: VAC(5, 2)(torch.zeros(1, 5), "actor"), "mode"),
        (lambda: DQN((2, 2), 2), "obs_shape"),
        (lambda: DQN(5, 2, norm_type="GN"), "norm_type"),
        (lambda: ContinuousQAC(5, 2, "regression", share_encoder=True), "share_encoder"),
    ],
)
def test_bad_arguments_are_named(build, named):
    with pytest.raises(ValueError, match=named):
        build()


def test_hooks_on_inner_layers_still_run():
    model, seen = DQN(3, 2, dueling=False), []
    model.encoder.init.register_forward_pre_hook(lambda *_: seen.append("before"))
    model.encoder.main[0].register_forward_hook(lambda *_: seen.append("after"))
    model.encoder.main[2].register_full_backward_hook(lambda *_: seen.append("back"))
    model(torch.ones(1, 3))["logit"].sum().backward()
    assert seen == ["before", "after", "back"]
