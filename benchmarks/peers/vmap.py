"""tree_map and vmap against loops written by hand, and a ray-sphere test against jitted JAX."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
from harness import Pleach, Row, best_ms, check, main

#: Each may take a tenth longer than its loop.
AGAINST_LOOPS = {
    "map_structs/10000": "tree_map, sum of two lists of 10,000 spheres",
    "map_layers/8": "tree_map, sum of two networks of 16 layers, 8 x 8",
    "map_layers/256": "the same, 256 x 256",
    "vmap_list/1000": "vmap, ray against a list of 1,000 spheres, one thread",
    "vmap_list/1000000": "the same, 1,000,000 spheres",
    "vmap_pointer/1000000": "the same, given a pointer to the function",
    "vmap_threads/1000000": "the same, with threads",
    "vmap_stacked/1000000": "vmap, ray against 1,000,000 stacked spheres, one thread",
    "vmap_to_stacked/100000": "vmap, 100,000 spheres to stacked spheres, one thread",
    "vmap_rows/100000": "vmap, normalising the rows of a 100,000 x 8 matrix, one thread",
}


def trace(
    center: jax.Array, radius: jax.Array, origin: jax.Array, direction: jax.Array
) -> jax.Array:
    """How far along the ray it enters the sphere, or -1."""
    offset = center - origin
    along = offset @ direction
    discriminant = along * along - offset @ offset + radius * radius
    return jnp.where(discriminant > 0, along - jnp.sqrt(jnp.maximum(discriminant, 0)), -1)


def rows() -> Iterator[Row]:
    run = Pleach("vmap")
    for case, title in AGAINST_LOOPS.items():
        counters = run.cases[case]
        note = "allocations: {allocations:.0f}, by hand {hand_allocations:.0f}".format(**counters)
        yield Row(title, run.ms(case), {"a loop": counters["hand_ms"]}, 0.91, note)

    jitted = jax.jit(jax.vmap(trace, in_axes=(0, 0, None, None)))
    spheres = jnp.asarray(run.arrays["centers"]), jnp.asarray(run.arrays["radii"])
    ray = jnp.array([0.0, 0.0, -50.0]), jnp.array([0.0, 0.0, 1.0])
    # A ray that grazes a sphere may hit it under one rounding and miss it under another.
    hits, expected = run.arrays["hits"], jitted(*spheres, *ray)
    agreed = (hits < 0) == (expected < 0)
    check("hit or miss", agreed, jnp.ones(len(hits)), 0.01)
    check("distances", hits[agreed], expected[agreed], 1e-4)
    peer = {"JAX": best_ms(lambda: jitted(*spheres, *ray).block_until_ready())}
    title = "vmap_simd, ray against 1,000,000 stacked spheres"
    yield Row(title, run.ms("simd_stacked/1000000"), peer, 5)
    yield Row("the same, from a list", run.ms("simd_list/1000000"), peer)


if __name__ == "__main__":
    main("Trees and vmap", rows())
