"""Collectives captured in graphs, as servers run them, and replayed with new inputs."""

import pytest
import torch
import torch.distributed as dist

WIDTH = 32


def capture(group, body):
    """Returns a function that replays it, and gives what the body returned."""
    group.need("graphs")
    body()  # a library sets its links up on first use, which it cannot do in a capture
    group.api.synchronize()
    graph = getattr(group.api, f"{group.device.type.upper()}Graph")()
    # Other threads, such as the process group's watchdog, must be free to go on.
    with group.api.graph(graph, capture_error_mode="thread_local"):
        result = body()

    def replay():
        graph.replay()
        return result

    return replay


def signs(*shape):
    """The same on every rank. Every partial sum of their products is a small whole number."""
    return torch.randint(-1, 2, shape).float()


@pytest.mark.parametrize(
    "name",
    [
        "all_reduce",
        "broadcast",
        "all_gather_into_tensor",
        "reduce_scatter_tensor",
        "all_to_all_single",
    ],
)
def test_a_captured_collective(group, name):
    static = group.prepare(name, 1031)
    replay = capture(group, static.launch)
    for turn in range(1, 4):
        fresh = group.prepare(name, 1031, turn=turn)
        static.given.copy_(fresh.given)
        replay()
        group.expect(static.output, fresh.expected, f"replay {turn}")


@pytest.mark.parametrize("layers", [2, pytest.param(60, marks=pytest.mark.level("standard"))])
def test_tensor_parallel_layers(group, layers):
    """Each rank holds columns of the first product and rows of the second."""
    weights = [(signs(group.size, WIDTH, 4), signs(group.size, 4, WIDTH)) for _ in range(layers)]
    own = [[each[group.rank].to(group.device) for each in layer] for layer in weights]
    x = signs(8, WIDTH).to(group.device)

    def body():
        hidden = x
        for up, down in own:
            partial = torch.relu(hidden @ up) @ down
            dist.all_reduce(partial)
            hidden = torch.remainder(hidden + partial, 5) - 2
        return hidden

    replay = capture(group, body)
    for turn in range(3):
        x.copy_(expected := signs(8, WIDTH))
        for up, down in weights:
            expected = torch.remainder(expected + (torch.relu(expected @ up) @ down).sum(0), 5) - 2
        group.expect(replay(), expected, f"replay {turn}")


def test_a_shared_expert_runs_beside_the_all_to_all(group):
    experts, shared = signs(group.size, WIDTH, WIDTH), signs(WIDTH, WIDTH)
    own_expert, own_shared = experts[group.rank].to(group.device), shared.to(group.device)
    tokens = signs(group.size, 4, WIDTH).to(group.device)

    def body():
        main = group.api.current_stream()
        group.side.wait_stream(main)
        getattr(main, "npu_stream", None)  # empties the task queue, which torch_npu 2.9 races with
        with group.api.stream(group.side):
            group.delay()
            from_shared = tokens @ own_shared
        arrived, returned = torch.empty_like(tokens), torch.empty_like(tokens)
        dist.all_to_all_single(arrived, tokens)
        dist.all_to_all_single(returned, arrived @ own_expert)
        main.wait_stream(group.side)
        return returned + from_shared

    replay = capture(group, body)
    for turn in range(3):
        fresh = signs(group.size, group.size, 4, WIDTH)[group.rank]
        tokens.copy_(fresh)
        group.expect(replay(), fresh @ experts + fresh @ shared, f"replay {turn}")


def test_replays_and_eager_collectives_interleave(group):
    static = group.prepare("all_reduce", 1031)
    replay = capture(group, static.launch)
    calls = [group.prepare("all_reduce", 1031, turn=turn) for turn in range(1, 13)]
    for turn, prepared in enumerate(calls):
        if turn % 3:
            static.given.copy_(prepared.given)
            replay()
            prepared.output.copy_(static.output)
        else:
            prepared.launch()
    for prepared in calls:
        group.verify(prepared)
