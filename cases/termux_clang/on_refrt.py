"""Load bf16 weights and cast them to f16."""

import weights

import refrt


def check():
    stored = refrt.load_safetensors(weights.write())["weight"]
    weights.check(stored.cast(refrt.f16).tolist())


if __name__ == "__main__":
    check()
