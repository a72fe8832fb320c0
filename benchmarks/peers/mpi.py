"""Two single-threaded MPI ranks beside two threads of one process, on this machine."""

from collections.abc import Iterator

import harness
from harness import Pleach, Row, check

CASES = {
    "product/20000/24000/3/1": "RBF product, 20,000 x 24,000, d = 3",
    "product/8000/10000/50/16": "RBF product, 8,000 x 10,000, d = 50, 16 columns",
    "derivative/10000/12000/3/1": "derivative, 10,000 x 12,000, d = 3",
    "sinkhorn/5000/6000/2/1024": "Sinkhorn, 5,000 x 6,000, d = 2, stored",
    "sinkhorn/5000/6000/2/20": "the same, streamed, in 20 MiB",
    "sinkhorn/5000/6000/2/1": "the same, with the targets on the ring, in 1 MiB",
}


def run(case: str, ranks: int) -> Pleach:
    lines = (harness.ROOT / "tests/mpi/local.env").read_text().splitlines()
    environment = dict(line.split("=", 1) for line in lines if not line.startswith("#"))
    environment["OMP_NUM_THREADS"] = str(2 // ranks)
    return Pleach("mpi", f"^{case}/", ["mpiexec", "-n", str(ranks)], **environment)


def rows() -> Iterator[Row]:
    for case, title in CASES.items():
        threads, ranks = run(case, 1), run(case, 2)
        share = ranks.arrays["answer"]
        check(title, share, threads.arrays["answer"][: len(share)], 1e-4)
        yield Row(title, ranks.ms(case), {"two threads": threads.ms(case)}, 0.85)


if __name__ == "__main__":
    harness.main("Two MPI ranks", rows())
