"""Generates with a small model of random weights, with vLLM's usual graphs and memory.

vllm_job.py FOLDER [SETTINGS]. The model goes in the folder. SETTINGS are for LLM, as JSON.
"""

import json
import os
import random
import statistics
import sys
import time
from pathlib import Path

os.environ.update(HF_HUB_OFFLINE="1", VLLM_NO_USAGE_STATS="1", VLLM_HOST_IP="127.0.0.1")
os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo", VLLM_USE_FLASHINFER_SAMPLER="0")

from vllm import LLM, SamplingParams

WORDS, REQUESTS, SHORT, LONG, ROUNDS = 32000, 16, 8, 264, 3
MODEL = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "dtype": "bfloat16",
    "vocab_size": WORDS,
    "hidden_size": 2048,
    "intermediate_size": 5632,
    "num_hidden_layers": 8,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "max_position_embeddings": 2048,
}


def generate(engine, count, **rest):
    """Returns the outputs, and the seconds that they took."""
    chance = random.Random(1)
    lengths = [chance.randrange(16, 512) for _ in range(REQUESTS)]
    prompts = [{"prompt_token_ids": chance.choices(range(WORDS), k=n)} for n in lengths]
    greedy = SamplingParams(
        temperature=0, max_tokens=count, ignore_eos=True, detokenize=False, **rest
    )
    start = time.perf_counter()
    answers = engine.generate(prompts, greedy, use_tqdm=False)
    return [answer.outputs[0] for answer in answers], time.perf_counter() - start


def main(folder, settings="{}"):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "config.json").write_text(json.dumps(MODEL))
    engine = LLM(
        folder, load_format="dummy", skip_tokenizer_init=True, seed=1, **json.loads(settings)
    )
    generate(engine, LONG)
    steps = []
    for _ in range(ROUNDS):
        (_, short), (outputs, long) = generate(engine, SHORT), generate(engine, LONG)
        steps.append((long - short) / (LONG - SHORT) * 1000)
    # Random weights soon repeat a few tokens, so their probabilities say more.
    scores = [output.cumulative_logprob for output in generate(engine, 32, logprobs=0)[0]]
    result = {
        "tokens": [[list(output.token_ids) for output in outputs], scores],
        "step_ms": statistics.median(steps),
        "cache_blocks": engine.llm_engine.vllm_config.cache_config.num_gpu_blocks,
    }
    print("result:", json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
