"""Times pleach::cuda beside PyTorch and JAX on the same inputs. scripts/gpu runs it.

The peers start and end with their arrays on the GPU. pleach's times include its copies.
"""

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from harness import Row, best_ms, check, main
from numpy.typing import NDArray

# JAX would otherwise take most of the GPU's memory at its first call.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

Floats = NDArray[np.float32]
THRESHOLD = 1e-3


def run_pleach(
    program: str, job: str, inputs: dict[str, Floats], *numbers: float
) -> tuple[dict[str, float], dict[str, Floats]]:
    """The figures that one job of timings.cu prints, and the arrays that it leaves."""
    with tempfile.TemporaryDirectory() as folder:
        for name, array in inputs.items():
            array.tofile(Path(folder) / name)
        figures = json.loads(subprocess.check_output([program, job, folder, *map(str, numbers)]))
        return figures, {f.name: np.fromfile(f, np.float32) for f in Path(folder).iterdir()}


def product(program: str, n: int, device: str) -> Row:
    """An RBF product, against PyTorch at its best of three chunk sizes."""
    random = np.random.default_rng(0)
    x = random.standard_normal((n, 3), np.float32)
    v = random.standard_normal(n, np.float32)
    figures, arrays = run_pleach(program, "product", {"x": x, "v": v}, 3)

    points, weights = torch.from_numpy(x).to(device), torch.from_numpy(v).to(device)

    def chunked(rows: int) -> Any:
        # -r^2 / 2 is one matrix product of points with two more columns, as GPyTorch has it.
        half = -0.5 * points.square().sum(1, keepdim=True)
        left = torch.cat([points, half, torch.ones_like(half)], 1)
        right = torch.cat([points, torch.ones_like(half), half], 1).T
        result = torch.cat([(part @ right).exp_() @ weights for part in left.split(rows)])
        if device == "cuda":
            torch.cuda.synchronize()
        return result

    error = check("product", arrays["kv"], chunked(1024).cpu().numpy(), 1e-4)
    ms = min(best_ms(partial(chunked, rows)) for rows in (64, 1024, 8192))
    torch.cuda.empty_cache()
    case = f"RBF product, n = {n:,}, d = 3"
    return Row(case, figures["ms"], {"PyTorch": ms}, 5, f"difference {error:.0e}")


@jax.jit
def jax_align(key: Any, x: Any, y: Any, epsilon: Any) -> Any:
    """Log-domain Sinkhorn with equal weights, and n draws: a row, then a column within it."""
    n = len(x)
    cost = jnp.square(x[:, None] - y[None]).sum(-1)

    def softmin(offsets: Any, axis: int) -> Any:
        return -epsilon * (jax.nn.logsumexp((offsets - cost) / epsilon, axis) - jnp.log(n))

    def step(state: Any) -> Any:
        _, g, _, iterations = state
        f = softmin(g[None], 1)
        fresh = softmin(f[:, None], 0)
        return f, fresh, jnp.abs(jnp.expm1((g - fresh) / epsilon)).mean(), iterations + 1

    start = (jnp.zeros(n), jnp.zeros(n), jnp.float32(1), 0)
    f, g, _, iterations = jax.lax.while_loop(
        lambda state: (state[2] > THRESHOLD) & (state[3] < 2000), step, start
    )
    row_key, col_key = jax.random.split(key)
    rows = jax.random.randint(row_key, (n,), 0, n)
    cols = jax.random.categorical(col_key, (g[None] - cost[rows]) / epsilon)
    return x[rows], y[cols], f, g, iterations


def align(program: str, n: int) -> Row:
    """Normal noise to a ring, at the default epsilon, which both sides are given."""
    random = np.random.default_rng(1)
    x = random.standard_normal((n, 2), np.float32)
    angles = random.uniform(0, 2 * np.pi, n)
    ring = 2 * np.stack([np.cos(angles), np.sin(angles)], 1) + random.normal(0, 0.1, (n, 2))
    y = ring.astype(np.float32)
    epsilon = 0.05 * float(np.square(x[:1024, None] - y[None, :1024]).sum(-1).std())
    figures, arrays = run_pleach(program, "align", {"x": x, "y": y}, 2, epsilon)

    inputs = (jax.random.key(0), jnp.asarray(x), jnp.asarray(y), epsilon)
    ms = best_ms(lambda: jax.block_until_ready(jax_align(*inputs)))
    _, _, f, g, iterations = jax_align(*inputs)
    cost = jnp.square(inputs[1][:, None] - inputs[2][None]).sum(-1)
    expected = float((jnp.exp((f[:, None] + g[None] - cost) / epsilon) * cost).mean())
    check("transport cost", figures["cost"], expected, 1e-2)
    drawn = np.square(arrays["xs"] - arrays["ys"]).reshape(n, 2).sum(1)
    check("mean cost of the pairs", drawn.mean(), expected, 5 * drawn.std() / expected / n**0.5)
    note = f"{figures['iterations']} iterations against {iterations}"
    return Row(f"align, n = {n:,}, d = 2", figures["ms"], {"JAX": ms}, 3, note)


def rows(options: argparse.Namespace) -> Iterator[Row]:
    if options.peers_on == "cuda" and jax.default_backend() != "gpu":
        raise RuntimeError("JAX does not see the GPU")
    yield product(options.program, options.product_size, options.peers_on)
    yield align(options.program, options.align_size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="timings.cu, compiled")
    parser.add_argument("--product-size", type=int, default=100_000)
    parser.add_argument("--align-size", type=int, default=16_384)
    parser.add_argument("--peers-on", choices=["cuda", "cpu"], default="cuda")
    main("GPU", rows(parser.parse_args()))
