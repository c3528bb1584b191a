"""LSTM and GRU. The gates that a call saves are only for its gradient, which here computes anew.

A state is [hidden, cell], stacked. A GRU, whose weights have three gates, keeps its cell at zero.
A direction's `weights` are those for the input and for the hidden state, and the bias of each.
A whole network's `state` is [2, layers * directions, batch, feature].
"""

from __future__ import annotations

from collections.abc import Collection

from acl_sim.operators.row.language import Tensor, aten, sim, torch
from acl_sim.operators.signature import ABSENT, aclop, op


def gates(
    x: Tensor, hidden: Tensor, weights: list[Tensor]
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    given = aten.linear(x, weights[0], weights[2]).split(hidden.size(1), 1)
    kept = aten.linear(hidden, weights[1], weights[3]).split(hidden.size(1), 1)
    first, second = (given[0] + kept[0]).sigmoid(), (given[1] + kept[1]).sigmoid()
    if len(given) == 3:
        return first, second, (given[2] + first * kept[2]).tanh(), kept[2]
    return first, second, (given[2] + kept[2]).tanh(), (given[3] + kept[3]).sigmoid()


def is_gru(weights: list[Tensor]) -> bool:
    return weights[1].size(0) == 3 * weights[1].size(1)


def sweep(x: Tensor, state: Tensor, weights: list[Tensor]) -> Tensor:
    states = [state]
    for step in x:
        hidden, cell = states[-1].unbind(0)
        first, second, new, last = gates(step, hidden, weights)
        if is_gru(weights):
            hidden = torch.lerp(new, hidden, second)
        else:
            cell = second * cell + first * new
            hidden = last * cell.tanh()
        states.append(torch.stack([hidden, cell]))
    return torch.stack(states)


def sweep_back(
    x: Tensor, state: Tensor, weights: list[Tensor], of_y: Tensor, of_state: Tensor
) -> tuple[Tensor, Tensor, list[Tensor]]:
    states = sweep(x, state, weights)
    of_hidden, of_cell = of_state.unbind(0)
    of_x, of_weights = torch.zeros_like(x), [torch.zeros_like(each) for each in weights]
    for time in range(x.size(0) - 1, -1, -1):
        hidden, cell = states[time].unbind(0)
        first, second, new, last = gates(x[time], hidden, weights)
        of_hidden = of_hidden + of_y[time]
        if is_gru(weights):
            of_new = aten.tanh_backward(of_hidden * (1 - second), new)
            both = [
                aten.sigmoid_backward(of_new * last, first),
                aten.sigmoid_backward(of_hidden * (hidden - new), second),
            ]
            of_given, of_kept = (
                torch.cat([both[0], both[1], of_new], 1),
                torch.cat([both[0], both[1], of_new * first], 1),
            )
            of_hidden = of_hidden * second + of_kept @ weights[1]
        else:
            squashed = states[time + 1, 1].tanh()
            of_cell = of_cell + aten.tanh_backward(of_hidden * last, squashed)
            of_given = torch.cat(
                [
                    aten.sigmoid_backward(of_cell * new, first),
                    aten.sigmoid_backward(of_cell * cell, second),
                    aten.tanh_backward(of_cell * first, new),
                    aten.sigmoid_backward(of_hidden * squashed, last),
                ],
                1,
            )
            of_kept = of_given
            of_hidden, of_cell = of_kept @ weights[1], of_cell * second
        of_x[time] = of_given @ weights[0]
        steps = [of_given.t() @ x[time], of_kept.t() @ hidden, of_given.sum(0), of_kept.sum(0)]
        of_weights = [of_weights[i] + steps[i] for i in range(4)]
    return of_x, torch.stack([of_hidden, of_cell]), of_weights


def pair(hidden: Tensor | None, cell: Tensor | None, like: Tensor) -> Tensor:
    state = torch.stack([torch.zeros(like.size())] * 2)
    for i, part in enumerate([hidden, cell]):
        if part is not None:
            state[i] = part.reshape(like.size())
    return state


def weights_of(parameters: list[Tensor], index: int, count: int) -> list[Tensor]:
    size = len(parameters) // count
    weights = [each.float() for each in parameters[index * size : (index + 1) * size]]
    return weights if size == 4 else weights + [torch.zeros(weights[0].size(0))] * 2


def along(x: Tensor, direction: int) -> Tensor:
    return x.flip(0) if direction else x


def by_time(x: Tensor, batch_first: bool) -> Tensor:
    return x.float().transpose(0, 1) if batch_first else x.float()


def network(
    x: Tensor, state: Tensor, parameters: list[Tensor], layers: int
) -> tuple[list[Tensor], Tensor]:
    count = state.size(1)
    flows, last = [x], torch.zeros_like(state)
    for layer in range(layers):
        halves: list[Tensor] = []
        for way in range(count // layers):
            index = layer * count // layers + way
            weights = weights_of(parameters, index, count)
            states = sweep(along(flows[-1], way), state[:, index], weights)
            halves.append(along(states[1:, 0], way))
            last[:, index] = states[-1]
        flows.append(torch.cat(halves, 2))
    return flows, last


def network_back(
    x: Tensor,
    state: Tensor,
    parameters: list[Tensor],
    layers: int,
    of_y: Tensor | None,
    of_last: Tensor,
    batch_first: bool,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    count = state.size(1)
    flows = network(by_time(x, batch_first), state, parameters, layers)[0]
    of_flow = torch.zeros_like(flows[-1]) if of_y is None else by_time(of_y, batch_first)
    of_state, of_parameters = torch.zeros_like(state), parameters.copy()
    size = len(parameters) // count
    for layer in range(layers - 1, -1, -1):
        halves, of_flow = of_flow.chunk(count // layers, 2), torch.zeros_like(flows[layer])
        for way, half in enumerate(halves):
            index = layer * count // layers + way
            of_x, of_first, of_weights = sweep_back(
                along(flows[layer], way),
                state[:, index],
                weights_of(parameters, index, count),
                along(half, way),
                of_last[:, index],
            )
            of_flow += along(of_x, way)
            of_state[:, index] = of_first
            for i in range(size):
                of_parameters[index * size + i] = of_weights[i]
    return by_time(of_flow, batch_first), of_state, of_parameters


def zeros(tensors: list[Tensor]) -> list[Tensor]:
    return [each.zero_() for each in tensors]


def lstm(
    input: Tensor, params: list[Tensor], hx: list[Tensor], num_layers: int, batch_first: bool
) -> tuple[Tensor, Tensor, Tensor]:
    flows, last = network(by_time(input, batch_first), torch.stack(hx).float(), params, num_layers)
    return by_time(flows[-1], batch_first), last[0], last[1]


def lstm_backward(
    input: Tensor,
    hx: list[Tensor],
    params: list[Tensor],
    dy: Tensor | None,
    dh: Tensor | None,
    dc: Tensor | None,
    num_layers: int,
    batch_first: bool,
) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
    dx, d_state, d_params = network_back(
        input, torch.stack(hx).float(), params, num_layers, dy, pair(dh, dc, hx[0]), batch_first
    )
    return dx, d_state[0], d_state[1], d_params


def gru(
    input: Tensor, params: list[Tensor], hx: Tensor, num_layers: int, batch_first: bool
) -> tuple[Tensor, Tensor]:
    flows, last = network(by_time(input, batch_first), pair(hx, None, hx), params, num_layers)
    return by_time(flows[-1], batch_first), last[0]


def gru_backward(
    input: Tensor,
    params: list[Tensor],
    hx: Tensor,
    dy: Tensor,
    dh: Tensor,
    num_layers: int,
    batch_first: bool,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    dx, d_state, d_params = network_back(
        input, pair(hx, None, hx), params, num_layers, dy, pair(dh, None, hx), batch_first
    )
    return dx, d_state[0], d_params


def has_no_dropout(num_layers: int, dropout: float, train: bool) -> None:
    if train and dropout > 0 and num_layers > 1:
        sim.not_modelled("dropout between layers")


def layer_weights(w: Tensor, b: Tensor, width: int) -> list[Tensor]:
    """The compiled operators run one direction of one layer, with both weights joined."""
    return [w[:width].t().float(), w[width:].t().float(), b.float(), torch.zeros(b.size())]


def dynamic_rnn(
    x: Tensor, w: Tensor, b: Tensor, init_h: Tensor | None, init_c: Tensor | None, y: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    states = sweep(x.float(), pair(init_h, init_c, y[0]), layer_weights(w, b, x.size(2)))[1:]
    return states[:, 0], states[:, 0], states[:, 1]


def dynamic_rnn_grad(
    x: Tensor,
    w: Tensor,
    b: Tensor,
    y: Tensor,
    init_h: Tensor,
    init_c: Tensor,
    dy: Tensor,
    dh: Tensor,
    dc: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    weights = layer_weights(w, b, x.size(2))
    dx, d_state, d_weights = sweep_back(
        x.float(), pair(init_h, init_c, y[0]), weights, dy.float(), pair(dh, dc, y[0])
    )
    return torch.cat(d_weights[:2], 1).t(), d_weights[2], dx, d_state[0], d_state[1]


def typed(names: str, type_name: str) -> str:
    return ", ".join(f"{name}: {type_name}" for name in names.split())


def cleared(names: str, call: str = "zeros({})") -> str:
    return ", ".join(call.format(name) for name in names.split())


def recomputed(names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), "the gradient computes it anew")


def from_shapes(direction: str) -> dict[str, str]:
    return dict.fromkeys(["hasBias", direction], "the number of params and of states says the same")


LSTM_SAVES = "iOut jOut fOut oOut hOut cOut tanhCOut"
LSTM_SAVED = "i g f o h c tanhc"
GRU_SAVES = "rOut zOut nOut hnOut hOut"
GRU_SAVED = "r z n h_n h"
LAYER_SAVES = "i j f o tanhc"
LAYER_UNREAD = "seq_length mask wci wcf wco"
LAYERS = "hasBias: bool, numLayers: int"
DROPOUT = "dropout: double, train: bool"
NO_DROPOUT = dict.fromkeys(["dropout", "train"], "a rule turns down dropout between layers")
LAYER_ATTRIBUTES = (
    "direction: str, gate_order: str, cell_clip: float, "
    "cell_depth: int, forget_bias: float, keep_prob: float, num_proj: int, time_major: bool, "
    "use_peephole: bool, is_training: bool"
)
PLAIN_LSTM: dict[str, Collection[object]] = {
    "direction": ["UNIDIRECTIONAL"],
    "gate_order": ["ifjo"],
    "cell_clip": [-1.0],
    "cell_depth": [0, 1],
    "forget_bias": [0.0],
    "keep_prob": [-1.0, 1.0],
    "num_proj": [0],
    "time_major": [True],
    "use_peephole": [False],
}
IS_TRAINING = {"is_training": "it only asks for the saved gates"}

ROWS = [
    op(
        "LSTM",
        f"input, params: Tensor[], hx: Tensor[], batchSizes: Tensor?, {LAYERS}, {DROPOUT}, "
        "bidirectional: bool, batchFirst: bool, output: Out, hy: Out, cy: Out, "
        + typed(LSTM_SAVES, "Out[]"),
        f"*lstm(input, params, hx, numLayers, batchFirst), {cleared(LSTM_SAVES)}",
        uses=[lstm, zeros],
        rules=[has_no_dropout],
        only={"batchSizes": ABSENT},
        ignored=from_shapes("bidirectional") | NO_DROPOUT,
    ),
    op(
        "LstmBackward",
        "input, hx: Tensor[], params: Tensor[], dy: Tensor?, dh: Tensor?, dc: Tensor?, "
        f"{typed(LSTM_SAVED, 'Tensor[]')}, batchSizesOptional: Tensor?, {LAYERS}, {DROPOUT}, "
        "bidirectional: bool, batchFirst: bool, outputMask: bool[]?, dxOut: Out, dhPrevOut: Out, "
        "dcPrevOut: Out, dparamsOut: Out[]",
        lstm_backward,
        rules=[has_no_dropout],
        only={"batchSizesOptional": ABSENT},
        ignored={
            **from_shapes("bidirectional"),
            **NO_DROPOUT,
            **recomputed(LSTM_SAVED),
            "outputMask": "every gradient is computed",
        },
    ),
    op(
        "GRU",
        f"input, params: Tensor[], hx, batchSizes: Tensor?, {LAYERS}, {DROPOUT}, "
        f"bidirection: bool, batchFirst: bool, output: Out, hy: Out, {typed(GRU_SAVES, 'Out[]')}",
        f"*gru(input, params, hx, numLayers, batchFirst), {cleared(GRU_SAVES)}",
        uses=[gru, zeros],
        rules=[has_no_dropout],
        only={"batchSizes": ABSENT},
        ignored=from_shapes("bidirection") | NO_DROPOUT,
    ),
    op(
        "GRUBackward",
        f"input, params: Tensor[], hx, dy, dh, {typed(GRU_SAVED, 'Tensor[]')}, "
        f"batchSizesOptional: Tensor?, {LAYERS}, bidirectional: bool, batchFirst: bool, "
        "dxOut: Out, dhPrevOut: Out, dparamsOut: Out[]",
        gru_backward,
        only={"batchSizesOptional": ABSENT},
        ignored=from_shapes("bidirectional") | recomputed(GRU_SAVED),
    ),
    aclop(
        "DynamicRNN",
        f"x, w, b, seq_length: Tensor?, init_h: Tensor?, init_c: Tensor?, {LAYER_ATTRIBUTES}, "
        "activation: str, cell_type: str, "
        f"y: Out, output_h: Out, output_c: Out, {typed(LAYER_SAVES, 'Out')}",
        f"*dynamic_rnn(x, w, b, init_h, init_c, y), {cleared(LAYER_SAVES, '{}.zero_()')}",
        uses=[dynamic_rnn],
        only={**PLAIN_LSTM, "seq_length": ABSENT, "activation": ["tanh"], "cell_type": ["LSTM"]},
        ignored=IS_TRAINING,
    ),
    aclop(
        "DynamicRNNGrad",
        f"x, w, b, y, init_h, init_c, h, c, dy, dh, dc, {typed(LAYER_SAVES, 'Tensor?')}, "
        f"{typed(LAYER_UNREAD, 'Tensor?')}, {LAYER_ATTRIBUTES}, cell_type: bool, "
        "dw: Out, db: Out, dx: Out, dh_prev: Out, dc_prev: Out",
        dynamic_rnn_grad,
        only=PLAIN_LSTM,
        ignored={
            **IS_TRAINING,
            "cell_type": "torch_npu passes its text as a flag",
            **recomputed(f"h c {LAYER_SAVES}"),
            **dict.fromkeys(LAYER_UNREAD.split(), "torch_npu passes a placeholder"),
        },
    ),
]
