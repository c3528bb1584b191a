"""LSTM and GRU. The gates that a call saves are only for its gradient, which here computes anew."""

from acl_sim.operators.signature import aclop, op

# A state is [hidden, cell], stacked. A GRU, whose weights have three gates, keeps its cell at zero.
# `weights` are a direction's: for the input, for the hidden state, and the bias of each.
SWEEPS = """
def gates(x: Tensor, hidden: Tensor, weights: List[Tensor]):
    given = torch.linear(x, weights[0], weights[2]).split(hidden.size(1), 1)
    kept = torch.linear(hidden, weights[1], weights[3]).split(hidden.size(1), 1)
    first, second = (given[0] + kept[0]).sigmoid(), (given[1] + kept[1]).sigmoid()
    if len(given) == 3:
        return first, second, (given[2] + first * kept[2]).tanh(), kept[2]
    return first, second, (given[2] + kept[2]).tanh(), (given[3] + kept[3]).sigmoid()

def is_gru(weights: List[Tensor]):
    return weights[1].size(0) == 3 * weights[1].size(1)

def sweep(x: Tensor, state: Tensor, weights: List[Tensor]):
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

def sweep_back(x: Tensor, state: Tensor, weights: List[Tensor], of_y: Tensor, of_state: Tensor):
    states = sweep(x, state, weights)
    of_hidden, of_cell = of_state.unbind(0)
    of_x, of_weights = torch.zeros_like(x), [torch.zeros_like(each) for each in weights]
    for time in range(x.size(0) - 1, -1, -1):
        hidden, cell = states[time].unbind(0)
        first, second, new, last = gates(x[time], hidden, weights)
        of_hidden = of_hidden + of_y[time]
        if is_gru(weights):
            of_new = torch.tanh_backward(of_hidden * (1 - second), new)
            both = [torch.sigmoid_backward(of_new * last, first),
                    torch.sigmoid_backward(of_hidden * (hidden - new), second)]
            of_given, of_kept = torch.cat(both + [of_new], 1), torch.cat(both + [of_new * first], 1)
            of_hidden = of_hidden * second + of_kept @ weights[1]
        else:
            squashed = states[time + 1, 1].tanh()
            of_cell = of_cell + torch.tanh_backward(of_hidden * last, squashed)
            of_given = torch.cat([torch.sigmoid_backward(of_cell * new, first),
                                  torch.sigmoid_backward(of_cell * cell, second),
                                  torch.tanh_backward(of_cell * first, new),
                                  torch.sigmoid_backward(of_hidden * squashed, last)], 1)
            of_kept = of_given
            of_hidden, of_cell = of_kept @ weights[1], of_cell * second
        of_x[time] = of_given @ weights[0]
        steps = [of_given.t() @ x[time], of_kept.t() @ hidden, of_given.sum(0), of_kept.sum(0)]
        of_weights = [of_weights[i] + steps[i] for i in range(4)]
    return of_x, torch.stack([of_hidden, of_cell]), of_weights

def pair(hidden: Optional[Tensor], cell: Optional[Tensor], like: Tensor):
    state = torch.zeros([2] + like.size())
    for i, part in enumerate([hidden, cell]):
        if part is not None:
            state[i] = part.reshape(like.size())
    return state
"""
# Whole networks. `state` is [2, layers * directions, batch, feature].
NETWORKS = """
def weights_of(parameters: List[Tensor], index: int, count: int):
    size = len(parameters) // count
    weights = [each.float() for each in parameters[index * size : (index + 1) * size]]
    return weights if size == 4 else weights + [torch.zeros(weights[0].size(0))] * 2

def along(x: Tensor, direction: int):
    return x.flip(0) if direction else x

def by_time(x: Tensor, batch_first: bool):
    return x.float().transpose(0, 1) if batch_first else x.float()

def network(x: Tensor, state: Tensor, parameters: List[Tensor], layers: int):
    count = state.size(1)
    flows, last = [x], torch.zeros_like(state)
    for layer in range(layers):
        halves: List[Tensor] = []
        for way in range(count // layers):
            index = layer * count // layers + way
            weights = weights_of(parameters, index, count)
            states = sweep(along(flows[-1], way), state[:, index], weights)
            halves.append(along(states[1:, 0], way))
            last[:, index] = states[-1]
        flows.append(torch.cat(halves, 2))
    return flows, last

def network_back(x: Tensor, state: Tensor, parameters: List[Tensor], layers: int,
                 of_y: Optional[Tensor], of_last: Tensor, batch_first: bool):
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
                along(flows[layer], way), state[:, index], weights_of(parameters, index, count),
                along(half, way), of_last[:, index])
            of_flow += along(of_x, way)
            of_state[:, index] = of_first
            for i in range(size):
                of_parameters[index * size + i] = of_weights[i]
    return by_time(of_flow, batch_first), of_state, of_parameters
"""
FORWARD = """
assert lengths is None, "a packed sequence is not modelled"
assert dropout == 0.0 or layers == 1 or not training, "dropout between layers is not modelled"
flows, last = network(by_time(x, batch_first), {state}, parameters, layers)
return by_time(flows[-1], batch_first), {last}, {saved}
"""
SHAPE = "lengths: Tensor?, _has_biases: bool, layers: int"
MODE = "dropout: double, training: bool"
ORDER = "_both_ways: bool, batch_first: bool"

# One direction of one LSTM layer, with both weights transposed and joined.
LAYER = """
def layer_weights(weight: Tensor, bias: Tensor, width: int, direction: str, gate_order: str):
    assert direction == "UNIDIRECTIONAL", "the direction " + direction + " is not modelled"
    assert gate_order == "ifjo", "the gate order " + gate_order + " is not modelled"
    zero = torch.zeros(bias.size())
    return [weight[:width].t().float(), weight[width:].t().float(), bias.float(), zero]
"""
# torch_npu always gives these the values of a plain LSTM.
FIXED = """
    activation cell_clip cell_depth cell_type forget_bias is_training keep_prob num_proj time_major
    use_peephole
"""
ATTRIBUTES = "direction: str, gate_order: str" + "".join(
    f", _{each}: int" for each in FIXED.split()
)


def saved(count: int, kind: str) -> str:
    return ", ".join(f"saved{number}: {kind}" for number in range(count))


def cleared(count: int, expression: str) -> str:
    return ", ".join(expression.format(f"saved{number}") for number in range(count))


LISTS = "[each.zero_() for each in {}]"

ROWS = [
    op(
        "LSTM",
        f"x, parameters: Tensor[], state: Tensor[], {SHAPE}, {MODE}, {ORDER},"
        f"out, hidden: Out, cell: Out, {saved(7, 'Out[]')}",
        FORWARD.format(
            state="torch.stack(state).float()", last="last[0], last[1]", saved=cleared(7, LISTS)
        ),
        uses=SWEEPS + NETWORKS,
    ),
    op(
        "LstmBackward",
        "x, state: Tensor[], parameters: Tensor[], gradient: Tensor?, of_last_hidden: Tensor?,"
        f"of_last_cell: Tensor?, {saved(7, 'Tensor[]')}, {SHAPE}, {MODE}, {ORDER},"
        "_wanted: bool[]?, of_x: Out, of_hidden: Out, of_cell: Out, of_parameters: Out[]",
        """
        to_x, to_state, to_parameters = network_back(
            x, torch.stack(state).float(), parameters, layers, gradient,
            pair(of_last_hidden, of_last_cell, state[0]), batch_first)
        return to_x, to_state[0], to_state[1], to_parameters
        """,
        uses=SWEEPS + NETWORKS,
    ),
    op(
        "GRU",
        f"x, parameters: Tensor[], state, {SHAPE}, {MODE}, {ORDER},"
        f"out, hidden: Out, {saved(5, 'Out[]')}",
        FORWARD.format(state="pair(state, None, state)", last="last[0]", saved=cleared(5, LISTS)),
        uses=SWEEPS + NETWORKS,
    ),
    op(
        "GRUBackward",
        f"x, parameters: Tensor[], state, gradient, of_last, {saved(5, 'Tensor[]')}, {SHAPE},"
        f"{ORDER}, of_x: Out, of_state: Out, of_parameters: Out[]",
        """
        to_x, to_state, to_parameters = network_back(
            x, pair(state, None, state), parameters, layers, gradient, pair(of_last, None, state),
            batch_first)
        return to_x, to_state[0], to_parameters
        """,
        uses=SWEEPS + NETWORKS,
    ),
    aclop(
        "DynamicRNN",
        f"x, weight, bias, lengths: Tensor?, hidden: Tensor?, cell: Tensor?, {ATTRIBUTES},"
        f"out, hiddens: Out, cells: Out, {saved(5, 'Out')}",
        f"""
        assert lengths is None, "a packed sequence is not modelled"
        weights = layer_weights(weight, bias, x.size(2), direction, gate_order)
        states = sweep(x.float(), pair(hidden, cell, out[0]), weights)[1:]
        return states[:, 0], states[:, 0], states[:, 1], {cleared(5, "{}.zero_()")}
        """,
        uses=SWEEPS + LAYER,
    ),
    aclop(
        "DynamicRNNGrad",
        "x, weight, bias, y, hidden, cell, _hiddens, _cells, of_y, of_last_hidden, of_last_cell,"
        f"{saved(10, 'Tensor?')}, {ATTRIBUTES},"
        "of_weight: Out, of_bias: Out, of_x: Out, of_hidden: Out, of_cell: Out",
        """
        weights = layer_weights(weight, bias, x.size(2), direction, gate_order)
        to_x, to_state, to_weights = sweep_back(
            x.float(), pair(hidden, cell, y[0]), weights, of_y.float(),
            pair(of_last_hidden, of_last_cell, y[0]))
        return torch.cat(to_weights[:2], 1).t(), to_weights[2], to_x, to_state[0], to_state[1]
        """,
        uses=SWEEPS + LAYER,
    ),
]
