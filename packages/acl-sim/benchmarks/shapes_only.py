"""What a 7B training step costs under --shapes-only, against the same on fake tensors."""

import contextlib
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable

from acl_sim import is_active

TOKENS, ROUNDS = 4096, 5


def measure() -> bool:
    """Says whether a target was missed."""
    import torch
    from torch._subclasses import FakeTensorMode
    from transformers import AutoModelForCausalLM, LlamaConfig

    def training_step(layers: int, is_fake: bool = False) -> Callable[[], float]:
        mode = FakeTensorMode() if is_fake else contextlib.nullcontext()
        with mode, torch.device("cpu" if is_fake else "npu"):
            config = LlamaConfig(num_hidden_layers=layers, use_cache=False)
            model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).train()
            tokens = torch.randint(config.vocab_size, (1, TOKENS))
        model.gradient_checkpointing_enable()
        # AdamW's state would not fit. Each side updates one tensor at a time.
        optimiser = torch.optim.SGD(model.parameters(), foreach=False)

        def seconds() -> float:
            # Otherwise the simulator's watcher would slow the fake side too.
            torch.autograd._enable_record_function(not is_fake)  # type: ignore[attr-defined]
            start = time.process_time()
            with mode:
                model(tokens, labels=tokens).loss.backward()
                optimiser.step()
                optimiser.zero_grad()
            torch.npu.synchronize()  # type: ignore[attr-defined]
            return time.process_time() - start

        return seconds

    def best_of(*steps: Callable[[], float]) -> list[float]:
        rounds = [[step() for step in steps] for _ in range(ROUNDS)]
        return list(map(min, zip(*rounds, strict=True)))

    spared, fake = best_of(training_step(32), training_step(32, is_fake=True))
    gibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    few, many = best_of(training_step(4), training_step(40))
    figures = [
        (f"a step over FakeTensorMode's ({spared:.2f} s, {fake:.2f} s)", spared / fake, 2),
        ("GiB of host memory", gibibytes, 1.5),
        ("time for ten times the layers", many / few, 12),
    ]
    for name, figure, most in figures:
        print(f"{name:50} {figure:5.2f}  at most {most} {'MISSED' if figure > most else ''}")
    return any(figure > most for _, figure, most in figures)


if __name__ == "__main__":
    if is_active(os.environ):
        sys.exit(measure())
    simulator = [sys.executable, "-m", "acl_sim", "run", "--shapes-only", "--"]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    sys.exit(subprocess.call([*simulator, sys.executable, __file__], env=environment))
