# What each cfg key means; make_reference.py joins this with the schemas. A leading + marks a key that DI-engine's
# agents lack.
exp_name: The run's folder; by default `<env>-<algorithm>`.
seed: Fixes the first weights and all that follows.
preset: + Whether a preset is used; by default it is, [unless the cfg is a complete one](config.md#presets). `'sample_efficient'` is the preset for [slow simulators](choosing.md#slow-simulators).

env.env_id: A Gymnasium id.
env.collector_env_num: Envs that collect side by side.
env.evaluator_env_num: Envs that evaluate side by side.
env.n_evaluator_episode: Episodes of an evaluation.
env.kwargs: "+ [Arguments for `gym.make`](envs.md#arguments-and-wrappers), with `env_id`."
env.stop_value: The return that [ends training](agents.md#train); by default the env's threshold, [if that holds](envs.md#stop-values).
env.n_confirm_episode: + The fewest fresh episodes that [confirm a stop](evaluation.md#solved).
env.n_confirm_step: + Env steps that those episodes take at least, unless there are 1,000 of them.
env.confirm_margin: + Standard errors by which their mean must exceed the stop value.
env.info_keys: + Entries of an episode's last `info` whose means are logged, and given by `batch_evaluate`.
env.max_eval_steps: + Steps after which an episode is [cut](evaluation.md#long-and-endless-episodes), if the env has not ended it.
env.cost_limit: + The [limit](tasks.md#a-limit-on-cost) on the mean over episodes of the summed `info['cost']`, or a dict of limits by key. Only PPOF and SAC keep to one.
env.step_timeout: + Seconds that a step or reset [may take](troubleshooting.md#faults).
env.act_scale: Stretch the policy's [-1, 1] over the action space; with `'log'`, [more finely near 0](algorithms.md#scales). It is on for continuous actions even without a preset, except with DI-engine's weights or complete cfgs.
env.rew_clip: Raise rewards below -10 to that, for learning.
env.norm_obs.use_norm: + Standardise observations by running statistics, clipped at 10. Saved with the weights.
env.norm_reward.use_norm: + Divide rewards by the running spread of their discounted sum.
env.reward_scale: + Multiply rewards, after that. Reported returns are always raw.
env.env_wrapper: "`'default'`, `'mujoco_default'`, `'gym_hybrid_default'`, `'atari_default'`, or a list of functions from env to env."
env.frame_stack: + Observations in [a stack](envs.md#spaces).
env.flatten_obs: + Give models what is no image as a vector. `False` [keeps its axes](envs.md#what-a-model-gets).
env.image_side: "+ The [light path](envs.md#pixels): pictures are shrunk to at most this side, and lose their background. `None` keeps them whole."
env.image_frames: "+ On the light path, how many of the newest stacked frames the policy uses. `None` is all."
env.image_input: "+ Whether bytes are divided by 255 (`'pixels'`) or not (`'raw'`), or an image is a vector (`'flat'`). Presets [guess it](envs.md#pixels)."
env.teams: + In a [game](games.md), lists of players who share a policy. Others share one with all who have the same spaces.
env.competitive: + Whether a game is a [contest](games.md#contests). Random play decides by default.
env.global_state: + Whether PPOF's critic sees a game's `state()`, or else everyone's observations.
env.action_mask: + Obey the env's [masks](envs.md#action-masks).
env.backend: "+ Where envs step: here, in [EnvPool](envs.md#processes) or on [Ray](experiments.md#ray)."
env.envs_per_actor: + Envs in each of Ray's actors.
env.cpus_per_actor: + CPUs that each actor reserves.

policy.cuda: Use a [GPU](speed.md#gpu) if there is one; by default, only for a large model.
policy.device: "+ Insist on `'cpu'`, `'cuda'` or `'cuda:<number>'`."
policy.compile: "+ `'auto'`, `True` or `False`; see [speed](speed.md#compiling)."
policy.action_space: Follows from the env.
policy.action_levels: + Choose each continuous action among so many evenly spaced values.
policy.discount_factor: The discount.
policy.hindsight.strategy: + Where [hindsight replay](tasks.md#goals) finds new goals; `None` turns it off.
policy.hindsight.share: + The part of each batch that gets one.
policy.fine_tuning.actor: + The offline network, as JSON. `policy_state_dict` sets it; see [fine-tuning](offline.md#fine-tuning).
policy.fine_tuning.critic_steps: + Env steps in which only the critics learn.
policy.fine_tuning.release_steps: + Further ones, over which the bound on the policy's change is lifted.
policy.fine_tuning.anchor_episodes: + The episodes by which the anchor, a slow average of the network, lags. 0 has none.
policy.nstep: n-step returns, which stop at an episode's end.
policy.priority: Prioritised replay, which DI-engine's agents ignore.
policy.priority_IS_weight: Correct its bias by importance weights.
policy.random_collect_size: Env steps of warm-up, before the first update.
policy.max_random_collect_size: + The warm-up goes on up to this step while there is no [task reward](config.md#envs-that-no-preset-knows).
policy.reward_batch_norm: Standardise the rewards of each batch.
policy.deterministic_eval: Evaluate the likeliest action, not a sampled one.
policy.eval.evaluator.eval_freq: Iterations between evaluations.
policy.eval.evaluator.eval_env_steps: + Env steps between evaluations, in place of that.
policy.eval.evaluator.adaptive: + Put evaluations off when they cost too much. Presets set it, unless you give an interval.

policy.collect.n_sample: Env steps of a cycle, rounded up to a step of all envs.
policy.collect.overlap: + Take each rollout's gradient steps during the next one, while workers step the envs.
policy.collect.n_episode: Episodes of a cycle.
policy.collect.discount_factor: The discount.
policy.collect.min_discount_factor: + The discount [falls down to this](algorithms.md#scales) when episodes are short.
policy.collect.max_discount_factor: + The discount [rises up to this](algorithms.md#scales) when rewards are far apart.
policy.collect.correlated_steps: + For so many steps, [exploration noise drifts](algorithms.md#exploration).
policy.collect.action_repeat: + While collecting, an action is taken [up to so many times](algorithms.md#exploration).
policy.collect.gae_lambda: The λ of GAE.
policy.collect.noise_sigma: Spread of the exploration noise, which for ARS is on the weights.
policy.collect.noise_correlation: + Correlation of one step's noise with the next, within an episode (Ornstein-Uhlenbeck).
policy.collect.hold_after_warm_up: + Whether `noise_hold` also applies to the actor's noise, and not only to the random actions before.
policy.collect.noise_hold: + The most steps for which exploration noise, or a random action, [is held](algorithms.md#exploration).
policy.collect.sde_sample_freq: + Steps between draws of gSDE's noise, or -1 for one a rollout.
policy.collect.use_sde_at_warmup: + Use gSDE in place of the random warm-up.

policy.learn.batch_size: Rows of a gradient step; for ARS, episodes.
policy.learn.update_per_collect: Gradient steps of a cycle.
policy.learn.epoch_per_collect: Passes over a rollout.
policy.learn.discount_factor: The discount.
policy.learn.ignore_done: Bootstrap at true ends too, as always at time limits.
policy.learn.learning_rate: Adam's rate.
policy.learn.learning_rate_actor: The actor's rate.
policy.learn.learning_rate_policy: The actor's rate.
policy.learn.learning_rate_critic: The critics' rate. In PG, A2C and both PPOs, which lack it in DI-engine, of the weights that the actor does not use.
policy.learn.learning_rate_q: The critics' rate.
policy.learn.learning_rate_alpha: The temperature's rate.
policy.learn.lr_scheduler: "`(cycles, final factor)` of a linear decay; offline, gradient steps."
policy.learn.betas: The decay rates of Adam's two moments.
policy.learn.eps: The ε in Adam's denominator.
policy.learn.debias: + Without it, and with a first of `betas` of 0, Adam is RMSprop.
policy.learn.weight_decay: Decoupled weight decay, as in AdamW.
policy.learn.grad_norm: Clip the gradient to this norm.
policy.learn.grad_clip_type: How the gradient is clipped.
policy.learn.grad_clip_value: The limit of that clipping.
policy.learn.target_update_freq: Updates per target update.
policy.learn.target_tau: + How far a target update moves; 1 is a copy.
policy.learn.target_theta: How far a target update moves.
policy.learn.actor_update_freq: Critic updates per actor update.
policy.learn.delay_target_update: + Move the target networks only with the actor, as TD3's paper does.
policy.learn.saturation_weight: + Weight of a penalty that keeps the actor's tanh from saturating.
policy.learn.noise: Smooth the target action with noise.
policy.learn.noise_sigma: That noise's spread.
policy.learn.noise_range.min: Its lower bound.
policy.learn.noise_range.max: Its upper bound.
policy.learn.alpha: The temperature, or its first value. In TD3+BC, the weight of Q against imitation.
policy.learn.auto_alpha: Learn the temperature.
policy.learn.log_space: Learn its logarithm.
policy.learn.target_entropy: What the temperature steers to; the default is in [algorithms](algorithms.md).
policy.learn.target_entropy_per_action: + That default for each dimension of a continuous action.
policy.learn.init_w: Bound on the first weights of the actor's output.
policy.learn.clip_ratio: PPO's ε.
policy.learn.value_clip: + Clip the value loss by it too.
policy.learn.entropy_weight: Weight of the entropy bonus.
policy.learn.value_weight: Weight of the value loss.
policy.learn.value_norm: How the critic's targets are rescaled. `'baseline'` divides them by their running spread, `'popart'` standardises them, `'symlog'` and `'value_rescale'` compress large ones.
policy.learn.adv_norm: Standardise the advantages of each batch.
policy.learn.ppo_param_init: Orthogonal first weights, in the library's networks. A model or encoder of your own keeps its weights.
policy.learn.recompute_adv: + Redo GAE each epoch.
policy.learn.sequence_length: + Steps that gradients reach back, with memory.
policy.learn.gap_weight: + [Advantage learning](algorithms.md), with this share of an action's gap to the best one taken off its target. It replaces Double DQN's target.
policy.learn.magnet_weight: + Weight of the KL divergence from a slowly moving copy of the policy, which [steadies self-play](games.md#contests).
policy.learn.magnet_rate: + Share of the way to the policy that this copy moves after each rollout.
policy.learn.init_log_sigma: + The logarithm of the first policy's spread, in place of the model's own.
policy.learn.max_kl: + Lower the actor's learning rate while a rollout moves the policy by more than this KL divergence.
policy.learn.target_kl: + Stop the epochs at this mean KL.
policy.learn.baseline: + Subtract a learned state value.
policy.learn.expectile: IQL's τ.
policy.learn.beta: How strongly the advantage weights an action.
policy.learn.max_weight: Cap on that weight.
policy.learn.actor_bc_weight: The weight of imitation in the actor's loss, which is ReBRAC's β₁.
policy.learn.critic_bc_weight: ReBRAC's β₂, the penalty in the critics' target.
policy.learn.conservative_weight: With discrete actions, the weight of CQL's penalty, which lowers the values of actions that the data does not take.
policy.learn.min_q_weight: Weight of CQL's penalty.
policy.learn.num_actions: Actions from each of its three sources.
policy.learn.greedy_backup: The target takes the actor's likeliest action, as in d3rlpy, and not a sampled one.

policy.model.obs_shape: Follows from the env.
policy.model.action_shape: Follows from the env.
policy.model.action_space: Follows from the env.
policy.model.encoder_hidden_size_list: The encoder's layers; for images, one or three convolutions and a linear layer.
policy.model.encoder: A module of your own, from observations to features. It is trained in place, and further networks get copies.
policy.model.impala_cnn_encoder: IMPALA's residual CNN for images.
policy.model.share_encoder: One encoder for actor and critic.
policy.model.head_hidden_size: Width of the head; by default the encoder's last.
policy.model.head_layer_num: Its hidden layers.
policy.model.actor_head_hidden_size: Width of the actor's head.
policy.model.actor_head_layer_num: Its hidden layers.
policy.model.critic_head_hidden_size: Width of a critic's head.
policy.model.critic_head_layer_num: Its hidden layers.
policy.model.activation: "A torch module, or `'relu'`, `'tanh'`, `'elu'`, `'gelu'`, `'silu'` or `'leaky_relu'`."
policy.model.norm_type: BatchNorm or LayerNorm in the heads.
policy.model.conv_layer_num: + The convolutions that two sizes in `encoder_hidden_size_list` give for images; a second has twice the channels.
policy.model.layer_norm: + LayerNorm throughout the Q-networks.
policy.model.dropout: After each hidden layer.
policy.model.dueling: Separate heads for value and advantage.
policy.model.init_bias: The first level of the Q-values.
policy.model.twin_critic: Two critics, of which targets use the lower.
policy.model.v_min: The lowest atom.
policy.model.v_max: The highest atom.
policy.model.n_atom: Atoms of the return's distribution. In DDPG, TD3 and SAC, which lack it in DI-engine, it makes the [critics categorical](algorithms.md#actor-and-q-critics).
policy.model.hyperspherical: + Residual networks whose features and weights have unit length, as in SimbaV2.
policy.model.sigma_type: "The Gaussian's spread: learned apart, constant, or a function of the state."
policy.model.fixed_sigma_value: That constant.
policy.model.bound_type: Keep the mean action within the bounds.
policy.model.memory: + The cell of a [recurrent policy](tasks.md#memory).
policy.model.memory_size: + Its units.
policy.model.concat_obs: + Join the parts of a `Dict` or `Tuple` into one vector, unless it has images or you give an encoder.
policy.model.use_sde: "+ State-dependent exploration (gSDE): noise is a random linear function of the actor's last layer."
policy.model.sde_log_std_init: + The logarithm of its first spread.

policy.other.eps.type: How ε falls.
policy.other.eps.start: Its first value.
policy.other.eps.end: Its last.
policy.other.eps.decay: Env steps of the fall, or its time constant.
policy.other.replay_buffer.replay_buffer_size: Transitions kept.
policy.other.replay_buffer.alpha: + The exponent of priorities.
policy.other.replay_buffer.beta: + The first exponent of importance weights.
policy.other.replay_buffer.anneal_step: + Updates until that is 1.
policy.other.replay_buffer.compact: + Store each observation once, as images always are.

policy.rnd.when: "+ When there is a [bonus for novelty](algorithms.md#exploration): if `train(reward_model='rnd')` has `'asked'`, also while the task is `'unrewarded'`, or `'always'`."
policy.rnd.weight: + Spread of the bonus, which has mean 0.
policy.rnd.fade_steps: + Steps over which it fades.
policy.rnd.learning_rate: + Its predictor's rate.

policy.fqe.steps: Gradient steps of a fitted-Q evaluation, which scores an offline agent that has no env.
policy.fqe.batch_size: Rows of a step.
policy.fqe.learning_rate: Falls to 0 over the steps.
policy.fqe.hidden_size_list: The network's layers.
policy.fqe.discount: The discount.
policy.fqe.update_rate: How far a target update moves.

policy.dynamics.steps: Gradient steps of MOPO's model.
policy.dynamics.batch_size: Rows of a step.
policy.dynamics.learning_rate: Falls to 0 over the steps.
policy.dynamics.hidden_size_list: A member's layers.
policy.dynamics.members: Networks in the ensemble.
policy.dynamics.elites: The best on the holdout, which are used.
policy.dynamics.holdout: The share of the data that ranks them.
policy.dynamics.probabilistic: Predict a spread too.

policy.rollout.every: Updates between rounds of simulating in the model.
policy.rollout.starts: States of the data from which a round starts.
policy.rollout.length: Simulated steps from each of those states.
policy.rollout.kept: Rounds that are kept.
policy.rollout.penalty: How much the model's uncertainty lowers a simulated reward.
policy.rollout.real_share: The share of real data in a batch.
