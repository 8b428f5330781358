"""The pool of Ray actors that step the envs of one verb."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from ding_like.collect.ray.rollout_worker import RolloutWorker, pack_weights
from ding_like.envs.factory import EnvFactory
from ding_like.envs.requests import EnvRequest, replaced_by
from ding_like.policy.state import AgentState, serialize_policy
from ding_like.utils.errors import RunError, UsageError
from ding_like.utils.log import log
from ding_like.utils.ray_cluster import connected_ray, ray_failures

_ATTEMPTS = 4  # at one request
_SECONDS_TO_CLOSE = 3
_SECONDS_TO_START = 600


@dataclass(frozen=True)
class RemoteEnvs:
    """Envs that are spread over a pool's workers, which know them by ``number``."""

    pool: "WorkerPool"
    number: int
    size: int
    parts: list[bytes]  # from which each actor makes its envs
    edits: list[Sequence[EnvRequest]] = field(default_factory=list)  # for the actors that replace lost ones

    def ask(self, method: str, items: Sequence[Any], *arguments: Any) -> list[Any]:
        """Deals out the items, such as seeds, one for each env, and gives the answers of the actors that got any."""
        each = self.pool.cfg.envs_per_actor
        shares = [items[first : first + each] for first in range(0, len(items), each)]
        return self.pool.ask(self, method, [(share, *arguments) for share in shares])

    def request(self, requests: Sequence[EnvRequest]) -> list[Any]:
        results = [result for part in self.ask("request", requests) for result in part]
        if requests[0].verb != "get_attr":
            del self.edits[replaced_by(requests[0], [edit[0] for edit in self.edits])]
            self.edits.append(requests)
        return results

    def edits_of(self, actor: int) -> list[Sequence[EnvRequest]]:
        each = self.pool.cfg.envs_per_actor
        return [requests[actor * each : (actor + 1) * each] for requests in self.edits]


class WorkerPool:
    """A pool of ``RolloutWorker`` actors, which replaces any that is lost.

    Ray could restart an actor itself, but nobody would learn that its episodes had broken off.
    """

    def __init__(self, state: AgentState) -> None:
        self.cfg = state.config.env
        self._state = state
        self._env_sets = 0  # that have been opened
        self._actors: dict[int, Any] = {}
        self._opened: dict[int, set[int]] = {}  # for each actor, the numbers of the envs of which it has a share

    def open(self, factory: EnvFactory, size: int, context: str | None) -> RemoteEnvs:
        if factory.size:
            raise UsageError(
                "cfg.env.backend='ray' makes single envs on other machines, so it needs an id, a class or a function, "
                f"not an instance or a vector env such as {factory.name}."
            )
        each = self.cfg.envs_per_actor
        try:
            parts = [(factory, min(each, size - first), context) for first in range(0, size, each)]
            envs = RemoteEnvs(self, self._env_sets, size, list(map(cloudpickle.dumps, parts)))
        except Exception as error:
            raise UsageError(
                f"{factory.name} cannot be sent to Ray ({error}). Pass a function that makes it from plain values."
            ) from error
        if not self._env_sets:
            self._ray = connected_ray()
            self._policy = self._ray.put(serialize_policy(self._state))
        self._env_sets += 1
        self.ask(envs, None, [()] * len(parts))  # so that an env that cannot be made there shows now
        return envs

    def ask(self, envs: RemoteEnvs, method: str | None, arguments: list[tuple[Any, ...]]) -> list[Any]:
        """Each actor's answer to its ``arguments``, with the policy as it is now."""
        weights = pack_weights(self._state)
        answers: dict[int, Any] = {}
        if len(weights) > 100_000:  # Ray would otherwise store a copy for each call
            weights = self._ray.put(weights)
        for _ in range(_ATTEMPTS):
            ready = self._ready(envs, [index for index in range(len(arguments)) if index not in answers])
            if method:
                calls = {i: getattr(self._actors[i], method).remote(envs.number, weights, *arguments[i]) for i in ready}
            answers |= self._gather(calls) if method else dict.fromkeys(ready)
            if len(answers) == len(arguments):
                return [answers[index] for index in range(len(arguments))]
        raise RunError(f"A Ray actor died {_ATTEMPTS} times in a row. Does the env crash it? {self._last_loss}")

    def _ready(self, envs: RemoteEnvs, wanted: list[int]) -> list[int]:
        """Those of the actors that hold their part of ``envs``, after starting any that do not."""
        calls = {}
        for index in wanted:
            if index not in self._actors:
                options = {"num_cpus": self.cfg.cpus_per_actor, **self._placement(index)}
                self._actors[index] = self._ray.remote(**options)(RolloutWorker).remote()
                self._opened[index] = set()
            if envs.number not in self._opened[index]:
                share = (envs.parts[index], envs.edits_of(index))
                calls[index] = self._actors[index].open.remote(self._policy, envs.number, *share)
        if calls:
            seconds = max(self.cfg.step_timeout, _SECONDS_TO_START)
            timeout = None if seconds == math.inf else seconds
            if late := self._ray.wait(list(calls.values()), num_returns=len(calls), timeout=timeout)[1]:
                raise TimeoutError(
                    f"{len(late)} Ray actors had not started after {seconds:g} s. Does the cluster have "
                    f"cfg.env.cpus_per_actor = {self.cfg.cpus_per_actor:g} CPUs free for each?"
                )
            for index in self._gather(calls):
                self._opened[index].add(envs.number)
        return [index for index in wanted if index in self._actors]

    def _placement(self, index: int) -> dict[str, Any]:
        """Ray may heap actors that reserve nothing on one node, so those are dealt out by the nodes' CPUs.

        The node is required, since Ray often ignores one that is only preferred. If it has died, the actor is lost.
        """
        cpus = {node["NodeID"]: node["Resources"].get("CPU", 0) for node in self._ray.nodes() if node["Alive"]}
        slots = sorted((slot / count, node) for node, count in cpus.items() for slot in range(math.ceil(count)))
        if self.cfg.cpus_per_actor or not slots:
            return {"scheduling_strategy": "SPREAD"}
        return {"label_selector": {"ray.io/node-id": slots[index % len(slots)][1]}}

    def _gather(self, calls: dict[int, Any]) -> dict[int, Any]:
        answers = {}
        for index, call in calls.items():
            try:
                answers[index] = self._ray.get(call)
            except ray_failures() as loss:
                self._last_loss = loss
                self._ray.kill(self._actors.pop(index))
        if lost := len(calls) - len(answers):
            log.warning(f"Lost {lost} of Ray's actors. Others take over, with new episodes.")
        return answers

    def close(self) -> None:
        if actors := list(self._actors.values()):
            closing = [actor.close.remote() for actor in actors]
            self._ray.wait(closing, num_returns=len(closing), timeout=_SECONDS_TO_CLOSE)
        for actor in actors:
            self._ray.kill(actor)
