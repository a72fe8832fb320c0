"""Files and loaders against gzip, NumPy and PyTorch's DataLoader."""

import gzip
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from harness import Pleach, Row, best_ms, check, main
from numpy.typing import NDArray
from torch.utils.data import DataLoader, TensorDataset

MNIST = Path(os.environ.get("PLEACH_MNIST_DIR", "/usr/share/datasets/fashion-mnist"))


def read_mnist(scalar: str) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}
    for half in ("train", "t10k"):
        with gzip.open(MNIST / f"{half}-images-idx3-ubyte.gz") as file:
            images = np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 784)
        arrays[half] = np.divide(images, 255, dtype=np.float32) if scalar == "float" else images
        with gzip.open(MNIST / f"{half}-labels-idx1-ubyte.gz") as file:
            arrays[f"{half} labels"] = np.frombuffer(file.read(), np.uint8, offset=8)
    return arrays


def mnist_rows() -> Iterator[Row]:
    for scalar in ("float", "bytes"):
        case = f"read_mnist/{scalar}"
        ours = Pleach("data", case)
        check(case, ours.arrays["images"], read_mnist(scalar)["t10k"], 1e-7)
        peers = {"gzip and NumPy": best_ms(partial(read_mnist, scalar))}
        yield Row(f"Fashion-MNIST from .gz, as {scalar}", ours.ms(case), peers, target=1)


def epoch_rows() -> Iterator[Row]:
    data = TensorDataset(torch.full((60_000, 784), 0.5), torch.ones(60_000, dtype=torch.int32))
    loader = DataLoader(data, batch_size=256, shuffle=True)
    peers = {"DataLoader": best_ms(lambda: sum(len(labels) for _, labels in loader))}
    ours = Pleach("data", "epoch")
    for order in ("row-major", "column-major"):
        case = f"shuffled epoch, 60,000 x 784 {order}, batch 256"
        yield Row(case, ours.ms(f"epoch/{order}"), peers, target=8)


def csv_rows() -> Iterator[Row]:
    for decimals, digits in ((0, "17 digits"), (3, "3 decimals")):
        times: list[float] = []
        for rows in (20_000, 200_000):
            case = f"read_csv/{rows}/{decimals}"
            ours = Pleach("data", f"{case}/")
            times.append(ours.ms(case))
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "points.csv"
                lines = (",".join(map(repr, row)) for row in ours.arrays["values"].tolist())
                path.write_text("\n".join(lines))
                peers = {"numpy.loadtxt": best_ms(partial(np.loadtxt, path, delimiter=","))}
            note = f"{times[1] / times[0]:.1f} times the row above" if len(times) > 1 else ""
            yield Row(f"CSV, {rows:,} x 10, {digits}", times[-1], peers, target=1, note=note)


def all_rows() -> Iterator[Row]:
    if MNIST.is_dir():
        yield from mnist_rows()
    yield from epoch_rows()
    yield from csv_rows()


if __name__ == "__main__":
    main("Data and files", all_rows())
