"""The recurrent cells of a policy with memory: a GRU and an LSTM, with the maths of torch's.

A cell takes its input already through ``input_layer``, which can so be applied to all steps of a sequence at once.
"""

import torch
from torch import Tensor, nn


class _Cell(nn.Module):
    """``forward(from_input, state)`` gives the output and the next state."""

    gates: int
    state_parts: int

    def __init__(self, n_in: int, size: int) -> None:
        super().__init__()
        self.state_size = self.state_parts * size
        self.input_layer = nn.Linear(n_in, self.gates * size)
        self.hidden_layer = nn.Linear(size, self.gates * size)
        for layer in (self.input_layer, self.hidden_layer):
            for weights in layer.weight.detach().chunk(self.gates):
                nn.init.orthogonal_(weights)
            nn.init.zeros_(layer.bias)
        # The second gate of both cells keeps the state. It starts mostly open, so that gradients reach back further.
        nn.init.ones_(self.input_layer.bias[size : 2 * size])


class GRUCell(_Cell):
    """A gated recurrent unit (Cho et al., 2014), whose state is its output."""

    gates = 3
    state_parts = 1

    def forward(self, from_input: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        input_reset, input_keep, input_new = from_input.chunk(3, -1)
        state_reset, state_keep, state_new = self.hidden_layer(state).chunk(3, -1)
        reset = (input_reset + state_reset).sigmoid()
        keep = (input_keep + state_keep).sigmoid()
        new = (input_new + reset * state_new).tanh()
        output = new + keep * (state - new)
        return output, output


class LSTMCell(_Cell):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997), whose state is its output and its cell."""

    gates = 4
    state_parts = 2

    def forward(self, from_input: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output, cell = state.chunk(2, -1)
        write, keep, new, read = (from_input + self.hidden_layer(output)).chunk(4, -1)
        cell = keep.sigmoid() * cell + write.sigmoid() * new.tanh()
        output = read.sigmoid() * cell.tanh()
        return output, torch.cat([output, cell], -1)


CELLS = {"gru": GRUCell, "lstm": LSTMCell}
