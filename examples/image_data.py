"""Loads MNIST and Fashion-MNIST from their four original files.

MNIST: Y. LeCun, C. Cortes and C. J. C. Burges. Fashion-MNIST: H. Xiao, K. Rasul and R. Vollgraf, Zalando.
"""

import gzip
import hashlib
from pathlib import Path
from urllib.request import urlopen

import numpy as np

MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MNIST_MD5 = {
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
}


def download(folder: Path, url: str = MNIST_URL, checksums: dict[str, str] = MNIST_MD5) -> Path:
    """Fetch each file that `folder` lacks or holds damaged. Only a file with the right checksum is kept."""

    def matches(name: str, content: bytes) -> bool:
        return hashlib.md5(content, usedforsecurity=False).hexdigest() == checksums[name]

    folder.mkdir(parents=True, exist_ok=True)
    for name in checksums:
        path = folder / name
        if path.exists() and matches(name, path.read_bytes()):
            continue
        try:
            with urlopen(url + name, timeout=60) as response:
                content = response.read()
        except OSError as error:
            raise SystemExit(f"Can't download {url + name} ({error}). Give a folder that holds the files.") from error
        if not matches(name, content):
            raise SystemExit(f"{url + name} has the wrong checksum. Give a folder that holds the original files.")
        path.write_bytes(content)
    return folder


def load_images(folder: Path | None = None) -> tuple[np.ndarray, ...]:
    """Training pixels (rows, 784) and labels, then the test ones, as bytes. No folder means MNIST's download."""
    folder = Path(folder) if folder else download(Path.home() / ".cache" / "polyharm" / "mnist")
    arrays = []
    for name in MNIST_MD5:
        if not (folder / name).exists():
            raise SystemExit(f"{folder} lacks {name}. It must hold {', '.join(MNIST_MD5)}.")
        content = gzip.decompress((folder / name).read_bytes())
        images = "images" in name
        values = np.frombuffer(content, np.uint8, offset=16 if images else 8)
        arrays.append(values.reshape(-1, 784) if images else values)
    return tuple(arrays)


def paper_inputs(train: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """The paper's scaling: centred on the training mean, and divided by the range."""
    mean, spread = train.mean(axis=0, dtype=np.float64).astype(np.float32), np.float32(np.ptp(train))
    return [(pixels - mean) / spread for pixels in (train, *others)]


def signs(labels: np.ndarray, n_classes: int = 10) -> np.ndarray:
    """The paper's class targets: +1 for a row's class and −1 for the others."""
    return np.where(labels[:, None] == np.arange(n_classes), 1, -1).astype(np.float32)
