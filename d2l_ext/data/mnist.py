"""MNIST: the full set, downloaded or from a folder, and the small sample that ships."""

import gzip
import hashlib
import io
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from d2l_ext.errors import UserError
from d2l_ext.resources import DATA

MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist/"
SAMPLE = DATA / "mnist_sample.npz"
# Of the unpacked bytes, since gzip headers differ between mirrors.
MD5 = {
    "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
    "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
    "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
}
PIXELS = 28 * 28
_MOST_BYTES = 50_000_000  # the largest file unpacks to 47 MB
_IMAGES_HEADER, _LABELS_HEADER = 16, 8
_SAMPLE_TRAINING_DIGITS = 4000


class Digits(NamedTuple):
    images: np.ndarray  # (count, 784), from 0 to 255
    labels: np.ndarray  # (count,), from 0 to 9


def load_mnist(folder: str | Path | None = None, *, mirror: str = MIRROR) -> tuple[Digits, Digits]:
    """The 60,000 training and 10,000 test digits, checked against their checksums.

    They come from the four IDX files in `folder`, gzipped or not. Without a folder they are
    downloaded from `mirror`, once, into the user's cache.
    """
    contents = [
        _read(_download(name, mirror) if folder is None else _find(name, Path(folder)), md5)
        for name, md5 in MD5.items()
    ]
    return _digits(*contents[:2]), _digits(*contents[2:])


def load_sample() -> tuple[Digits, Digits]:
    """The first 5,000 of MNIST's training digits: 4,000 to train on and 1,000 held out."""
    with np.load(SAMPLE) as sample:
        images, labels = sample["images"], sample["labels"]
    n = _SAMPLE_TRAINING_DIGITS
    return Digits(images[:n], labels[:n]), Digits(images[n:], labels[n:])


def _digits(images: bytes, labels: bytes) -> Digits:
    return Digits(
        np.frombuffer(images, np.uint8, offset=_IMAGES_HEADER).reshape(-1, PIXELS),
        np.frombuffer(labels, np.uint8, offset=_LABELS_HEADER),
    )


def _find(name: str, folder: Path) -> Path:
    # Some archive tools unpack train-images-idx3-ubyte.gz as train-images.idx3-ubyte.
    for spelling in (name, f"{name}.gz", name.replace("-idx", ".idx")):
        if (path := folder.expanduser() / spelling).is_file():
            return path
    raise UserError(f"found neither {name} nor {name}.gz in {folder}")


def _read(path: Path, md5: str) -> bytes:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            content = file.read(_MOST_BYTES)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is damaged or incomplete: {error}") from None
    if hashlib.md5(content, usedforsecurity=False).hexdigest() != md5:
        raise UserError(f"{path} is damaged, or is not MNIST's file: its checksum differs")
    return content


def _download(name: str, mirror: str) -> Path:
    import pooch

    def fetch_unpacked(url: str, target: str, registry: Any) -> None:
        packed = io.BytesIO()
        pooch.HTTPDownloader(chunk_size=2**16)(url, packed, registry)
        packed.seek(0)
        with gzip.open(packed) as unpacked:
            Path(target).write_bytes(unpacked.read(_MOST_BYTES))

    url = f"{mirror.rstrip('/')}/{name}.gz"
    cache = pooch.os_cache("d2l-ext") / "mnist"
    try:
        return Path(pooch.retrieve(url, f"md5:{MD5[name]}", name, cache, downloader=fetch_unpacked))
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise UserError(
            f"could not download {url} intact: {error}\n"
            "Try again, name another --mirror, or give a folder of the four files with --data."
        ) from None
