"""The folder format of pc_toolbox."""

from os import PathLike
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from pczoo.arguments import check_choice
from pczoo.data.corpus import Corpus
from pczoo.data.readers.table import UTF8, Names, listed
from pczoo.data.validation import as_counts

SPLITS = ("train", "valid", "test")


def _names(path: Path, expected: int, encoding: str) -> list[str]:
    names = [line.strip() for line in path.read_text(encoding).split("\n") if line.strip()]
    if len(names) != expected:
        raise ValueError(f"{path.name} has {len(names)} names for {expected} columns")
    return names


def _counts_file(folder: Path, split: str) -> Path:
    sparse, dense = folder / f"X_csr_{split}.npz", folder / f"X_{split}.npy"
    return dense if dense.exists() and not sparse.exists() else sparse


def _counts(path: Path) -> csr_array:
    if path.suffix == ".npy":
        return as_counts(np.load(path, mmap_mode="r", allow_pickle=False))
    with np.load(path, allow_pickle=False) as arrays:
        parts = arrays["data"], arrays["indices"], arrays["indptr"]
        counts = csr_array(parts, shape=tuple(arrays["shape"]))
    counts.check_format(full_check=True)
    return as_counts(counts)


def _labels(folder: Path, parts: dict[str, csr_array], encoding: str) -> pd.DataFrame | None:
    paths = {name: folder / f"Y_{name}.npy" for name in parts}
    arrays = {
        name: np.load(path, allow_pickle=False) for name, path in paths.items() if path.exists()
    }
    tables = []
    for name, counts in parts.items():
        if name in arrays and len(arrays[name]) != counts.shape[0]:
            raise ValueError(
                f"Y_{name}.npy has {len(arrays[name])} rows for {counts.shape[0]} documents"
            )
        tables.append(pd.DataFrame(arrays.get(name), index=range(counts.shape[0])))
    if not arrays:
        return None
    labels = pd.concat(tables, ignore_index=True)
    return labels.set_axis(_names(folder / "Y_colnames.txt", labels.shape[1], encoding), axis=1)


def read_folder(
    folder: str | PathLike[str],
    split: Names = None,
    labels: Names = None,
    *,
    min_docs: int = 0,
    min_tokens: float = 0,
    encoding: str = UTF8,
) -> Corpus:
    """Read ``X_csr_{split}.npz``, ``Y_{split}.npy``, ``X_colnames.txt`` and ``Y_colnames.txt``.

    Parameters
    ----------
    folder : path
        Where a split has no sparse counts, its dense ``X_{split}.npy`` serves.
    split : "train", "valid", "test", or several
        By default all that are there. The corpus's `metadata` has a column "split".
    labels : names in ``Y_colnames.txt``
        By default all.
    min_docs, min_tokens, encoding
        As in `read_texts`.

    Returns
    -------
    Corpus
    """
    folder = Path(folder)
    names = listed(split) or [name for name in SPLITS if _counts_file(folder, name).exists()]
    try:
        parts = {name: _counts(_counts_file(folder, name)) for name in names or SPLITS[:1]}
        counts = csr_array(vstack(list(parts.values()), format="csr"))
        words = _names(folder / "X_colnames.txt", counts.shape[1], encoding)
        if len(set(words)) < len(words):
            raise ValueError("X_colnames.txt repeats a name")
        found = _labels(folder, parts, encoding)
    except (OSError, ValueError, LookupError, TypeError, EOFError, BadZipFile) as error:
        raise ValueError(f"Cannot read {folder} in the folder format: {error}.") from None
    for name in listed(labels):
        check_choice("A label", name, [] if found is None else list(found))
    places = [(name, row) for name, part in parts.items() for row in range(part.shape[0])]
    return Corpus(
        counts,
        np.array(words, dtype=object),
        np.array([f"{name}_{row}" for name, row in places], dtype=object),
        found[listed(labels)] if found is not None and listed(labels) else found,
        pd.DataFrame({"split": [name for name, _ in places]}),
        settings={"kind": "counts", "id": None},
    ).filter(min_docs, min_tokens)
