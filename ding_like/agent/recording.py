"""Episodes into a dataset."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ding_like.data.batch import Rollout
from ding_like.data.datasets.hdf5 import write_dataset
from ding_like.policy.state import AgentState
from ding_like.training.signals import Interrupts


def write_demos(file: Path, recorded: Iterable[tuple[float, Rollout]], core: AgentState, env_id: str | None) -> int:
    """Gives the number of transitions. Signals wait for HDF5, which does not survive an exception in a write."""
    interrupts, source, transitions = Interrupts(), iter(recorded), 0

    def episodes() -> Iterator[Rollout]:
        nonlocal transitions
        while True:
            with interrupts.holding(False):
                _, episode = next(source, (0, None))
            if episode is None:
                return
            transitions += len(episode.reward)
            yield episode

    with interrupts, interrupts.holding():
        write_dataset(file, episodes(), core.observations, core.actions, env_id)
    return transitions
