"""vLLM and vllm-ascend against transformers on the CPU. `ci/nox -s vllm` runs this."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
import torch
import transformers
from generate import NEW_TOKENS, SMALL
from huggingface_hub import snapshot_download
from tiny_models import CONFIGS, save_in_w8a8, save_tiny_model

HERE = Path(__file__).parent
CHECKED = [sys.executable, "-m", "acl_sim", "run", "--check", "--suppress", HERE / "hazards.txt"]
PRIVATE = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}
# torch_npu cannot start in a forked process.
WORKERS = {"VLLM_WORKER_MULTIPROC_METHOD": "spawn", "OMP_NUM_THREADS": "1"}
LIMIT_SECONDS = 1800
EAGER = {"enforce_eager": True}
GRAPHS = {"compilation_config": {"cudagraph_capture_sizes": [2]}}
# The fused product is in vllm-ascend's compiled extension.
UNFUSED_EXPERTS = {"ascend_fusion_config": {"fusion_ops_gmmswigluquant": False}}
NO_TOKENIZER = {"skip_tokenizer_init": True}
PROMPTS = [[1, 2, 3, 4, 5], [9, 8, 7]]
# Each greedy token leads by at least three steps of a bfloat16 logit, so no rounding decides it.
TEXTS = ["One, two, three,", "Monday, Tuesday, Wednesday,"]
# bfloat16 may reorder tokens whose logits are this close, as a share of their standard deviation.
NEAR_TIE = 0.05
# The CPU does not round its activations to int8. A random token is about 3 below the best.
NEAR_TIE_IN_INT8 = 0.15


def environment_in(folder):
    """A cache of compiled models that outlived pytest would hide the compilation."""
    return {**os.environ, **PRIVATE, **WORKERS, "VLLM_CACHE_ROOT": str(folder.parent)}


def generate(model, prompts, options, folder, cards=1):
    options = {**options, "tensor_parallel_size": cards}
    program = [sys.executable, HERE / "generate.py", model, *map(json.dumps, (prompts, options))]
    # With one card, the engine needs no process of its own.
    variables = {**environment_in(folder), "VLLM_ENABLE_V1_MULTIPROCESSING": str(int(cards > 1))}
    command = [*CHECKED, "--cards", str(cards), "--", *program]
    subprocess.run(command, env=variables, cwd=folder, timeout=LIMIT_SECONDS, check=True)
    return json.loads((folder / "tokens.json").read_text())


def on_cpu(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def largest_shortfall(folder, results):
    """How far a token is below the CPU's best after the same prefix, in standard deviations."""
    model, shortfalls = on_cpu(folder), []
    for prompt, tokens in zip(PROMPTS, results, strict=True):
        logits = model(torch.tensor([prompt + tokens[:-1]])).logits[0, -NEW_TOKENS:]
        below_best = logits.amax(1) - logits[range(NEW_TOKENS), tokens]
        shortfalls += (below_best / logits.std()).tolist()
    print("shortfalls:", shortfalls)
    return max(shortfalls)


@pytest.fixture(scope="module")
def smol():
    files = ["*.json", "*.safetensors", "*.txt"]
    return snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files)


@pytest.fixture(scope="module")
def tokenizer(smol):
    return transformers.AutoTokenizer.from_pretrained(smol)


@pytest.fixture(scope="module")
def greedy(smol, tokenizer):
    """The CPU's tokens after each of TEXTS."""
    model = on_cpu(smol)
    options = {"do_sample": False, "min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    prompts = [tokenizer(text, return_tensors="pt") for text in TEXTS]
    return [model.generate(**each, **options)[0, -NEW_TOKENS:].tolist() for each in prompts]


@pytest.mark.parametrize("options", [EAGER, GRAPHS], ids=["eager", "graphs"])
def test_smollm_gives_the_cpus_tokens(smol, tokenizer, greedy, options, tmp_path):
    assert generate(smol, tokenizer(TEXTS).input_ids, options, tmp_path) == greedy


@pytest.mark.parametrize(
    ("kind", "cards", "options"),
    [
        pytest.param("dense", 1, EAGER, id="dense-one"),
        pytest.param("dense", 2, GRAPHS, id="dense-two"),
        pytest.param("experts", 1, GRAPHS, id="experts-one"),
        pytest.param("experts", 2, {**EAGER, "enable_expert_parallel": True}, id="experts-two"),
    ],
)
def test_each_token_of_a_tiny_model_is_the_cpus_best(kind, cards, options, tmp_path):
    model = save_tiny_model(CONFIGS[kind], tmp_path / "model")
    results = generate(model, PROMPTS, {**options, **NO_TOKENIZER}, tmp_path, cards)
    assert largest_shortfall(model, results) <= NEAR_TIE


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        pytest.param("dense", GRAPHS, id="dense"),
        pytest.param("experts", {**EAGER, "additional_config": UNFUSED_EXPERTS}, id="experts"),
    ],
)
def test_each_token_of_a_w8a8_model_is_the_cpus_best(kind, options, tmp_path):
    model = save_tiny_model(CONFIGS[kind], tmp_path / "model")
    quantised = save_in_w8a8(model, tmp_path / "w8a8")
    results = generate(quantised, PROMPTS, {**options, **NO_TOKENIZER}, tmp_path)
    assert largest_shortfall(model, results) <= NEAR_TIE_IN_INT8


def test_a_7b_model_starts_without_its_arithmetic_and_sizes_its_cache(tmp_path):
    config = transformers.LlamaConfig(architectures=["LlamaForCausalLM"], dtype="bfloat16")
    config.save_pretrained(tmp_path / "model")
    options = {**NO_TOKENIZER, **GRAPHS, "load_format": "dummy"}
    code = f"import vllm; vllm.LLM('model', **{options}).llm_engine.engine_core.shutdown()"
    command = [*CHECKED, "--shapes-only", "--json", "run.json", "--", sys.executable, "-c", code]
    variables = {**environment_in(tmp_path), "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
    log = subprocess.check_output(
        command, env=variables, cwd=tmp_path, text=True, timeout=LIMIT_SECONDS
    )
    tokens = int(re.search(r"KV cache size: ([\d,]+) tokens", log)[1].replace(",", ""))
    (card,) = json.loads((tmp_path / "run.json").read_text())["summary"]["cards"]
    assert card["fits"]
    # A token takes half a MiB, and the weights 12.55 GiB.
    assert 40 < tokens / 2048 < card["peak_allocated"] / 2**30 - 12.55


def wait_until_healthy(client, server):
    deadline = time.monotonic() + LIMIT_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            client.get("/health").raise_for_status()
            return
        except httpx.TransportError:
            time.sleep(1)
    pytest.fail("the server did not start")


def test_the_server_answers(smol, tokenizer, greedy, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    options = {**SMALL, "host": host, "port": port}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [*CHECKED, "--", "vllm", "serve", smol, "--enforce-eager", *flags]
    server = subprocess.Popen(command, env=environment_in(tmp_path), cwd=tmp_path)
    client = httpx.Client(base_url=f"http://{host}:{port}", timeout=LIMIT_SECONDS, trust_env=False)

    def complete(**options):
        request = {"prompt": TEXTS[0], "max_tokens": NEW_TOKENS, **options}
        return client.post("/v1/completions", json=request).json()["choices"][0]["text"]

    try:
        wait_until_healthy(client, server)
        assert complete(temperature=0) == tokenizer.decode(greedy[0])
        # The sampler's own kernels, with only the best token left to them.
        assert complete(temperature=1, top_k=5, top_p=0.001) == tokenizer.decode(greedy[0])
    finally:
        server.send_signal(signal.SIGINT)
        status = server.wait(LIMIT_SECONDS)
    assert status == 0
