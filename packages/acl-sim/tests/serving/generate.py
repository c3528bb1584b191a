"""`generate.py MODEL PROMPTS OPTIONS`, the last two in JSON, writes vLLM's tokens.json."""

import json
import sys
from pathlib import Path

NEW_TOKENS = 8
SMALL = {
    "max_model_len": 128,
    "max_num_seqs": 2,
    "max_num_batched_tokens": 128,
    "kv_cache_memory_bytes": 64 << 20,
}


def main(model, prompts, options):
    from vllm import LLM, SamplingParams

    engine = LLM(model, **SMALL, **json.loads(options))
    greedy = SamplingParams(temperature=0, max_tokens=NEW_TOKENS, ignore_eos=True)
    results = engine.generate([{"prompt_token_ids": each} for each in json.loads(prompts)], greedy)
    Path("tokens.json").write_text(json.dumps([each.outputs[0].token_ids for each in results]))
    # At exit it is too late: torch_npu has destroyed the process groups by then.
    engine.llm_engine.engine_core.shutdown()


if __name__ == "__main__":  # the workers import this file too
    main(*sys.argv[1:])
