"""The sparse formats of cells and microbes: AnnData, 10x Genomics, BIOM and QIIME 2."""

import warnings
from importlib import import_module
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
from scipy.io import mmread
from scipy.sparse import csr_array, issparse

from pczoo.arguments import examples

SUFFIXES = (".h5ad", ".h5", ".biom", ".qza", ".mtx")
SYMBOLS = ("gene_symbols", "gene_symbol", "symbol", "gene_name", "gene_names", "feature_name")
"""The columns of an AnnData's `var` that may describe its genes."""


class Features(NamedTuple):
    """Counts as (documents, words), with a table of each that is indexed by their names.

    The words' table may have the columns "description" and "kind", such as "Antibody Capture".
    """

    counts: Any
    documents: pd.DataFrame
    words: pd.DataFrame


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise ImportError(
            f"This format needs {name.partition('.')[0]}, which is in the extra named formats. In "
            'a clone of pczoo, run: pip install ".[formats]"'
        ) from None


def _matrix_market(path: Path) -> Path | None:
    """The matrix of a 10x folder, whose files may have a prefix, as they do in public archives."""
    found = sorted(path.glob("*matrix.mtx*"))
    if len(found) > 1:
        raise ValueError(f"{path} holds {len(found)} matrices. Name one: {examples(found)}.")
    return found[0] if found else None


def is_matrix(source: object) -> bool:
    """Whether the source is in one of these formats."""
    if not isinstance(source, str | PathLike):
        return hasattr(source, "obs_names")
    path = Path(source)
    if path.is_dir():
        return _matrix_market(path) is not None
    return path.name.lower().removesuffix(".gz").endswith(SUFFIXES)


def _are_whole(matrix: Any) -> bool:
    values = matrix.data if issparse(matrix) else np.asarray(matrix).reshape(-1)
    parts = (values[first : first + 2**20] for first in range(0, len(values), 2**20))
    return all(((part >= 0) & (part == np.rint(part))).all() for part in parts)


def _from_anndata(
    layers: dict[str, Any], read: Any, obs: pd.DataFrame, layer: str | None
) -> Features:
    """`layers` has the matrix and the `var` of each choice, as things that `read` can load."""
    if (name := layer or "X") not in layers:
        raise ValueError(f"it has no layer {name!r}. Pass layer= as one of {examples(layers, 20)}")
    counts, var = map(read, layers[name])
    if layer is None and not _are_whole(counts):
        whole = [other for other in layers if other != "X" and _are_whole(read(layers[other][0]))]
        remedy = (
            f"Pass layer={whole[0]!r}, which has counts"
            if whole
            else "No layer has whole counts. If X holds estimated counts, pass layer='X'"
        )
        raise ValueError(f"its X holds scaled or logged values, and not counts. {remedy}")
    described = {symbol: "description" for symbol in SYMBOLS if symbol in var}
    names = dict([*described.items()][:1]) | {"feature_types": "kind"}
    return Features(counts, obs, var.filter(names).rename(columns=names))


def _in_memory(data: Any, layer: str | None) -> Features:
    data = data.to_memory() if data.isbacked else data
    layers = {name: (matrix, data.var) for name, matrix in [("X", data.X), *data.layers.items()]}
    layers = {name: pair for name, pair in layers.items() if name and pair[0] is not None}
    raw = {} if data.raw is None else {"raw": (data.raw.X, data.raw.var)}
    return _from_anndata(raw | layers, lambda part: part, data.obs, layer)


def _h5ad(file: Any, layer: str | None) -> Features:
    """Only the parts that are needed are read, since the others may be dense."""
    read = _library("anndata.io").read_elem
    paths = {"raw": "raw/X", "X": "X"} | {name: f"layers/{name}" for name in file.get("layers", ())}
    layers = {
        name: (file[path], file["raw/var" if path == "raw/X" else "var"])
        for name, path in paths.items()
        if path in file
    }
    return _from_anndata(layers, read, read(file["obs"]), layer)


def _ten_x(file: Any) -> Features:
    """Cell Ranger's HDF5. Before its version 3, the one group is named after the genome."""
    if "matrix" not in file and len(file) != 1:
        raise ValueError("it is neither one 10x matrix, nor AnnData, nor BIOM")
    group = file.get("matrix", file[next(iter(file))])
    parts = {"id": "features/id", "description": "features/name", "kind": "features/feature_type"}
    parts = parts if "features" in group else {"id": "genes", "description": "gene_names"}
    words = pd.DataFrame({name: group[path].asstr()[:] for name, path in parts.items()})
    arrays = tuple(group[name][:] for name in ("data", "indices", "indptr"))
    counts = csr_array(arrays, tuple(group["shape"][:][::-1]))
    counts.check_format(full_check=True)
    return Features(counts, pd.DataFrame(index=group["barcodes"].asstr()[:]), words.set_index("id"))


def _ten_x_folder(matrix: Path) -> Features:
    prefix = matrix.name.partition("matrix.mtx")[0]

    def table(*names: str) -> pd.DataFrame:
        paths = (matrix.with_name(f"{prefix}{n}.tsv{gz}") for n in names for gz in (".gz", ""))
        if (path := next(filter(Path.exists, paths), None)) is None:
            raise ValueError(f"it needs {prefix}{names[0]}.tsv.gz beside the matrix")
        return pd.read_csv(path, sep="\t", header=None, dtype=str, keep_default_na=False).set_index(
            0
        )

    words = table("features", "genes").rename(columns={1: "description", 2: "kind"})
    return Features(mmread(matrix, spmatrix=False).T, table("barcodes")[[]], words)


def _from_biom(table: Any) -> Features:
    def frame(axis: str) -> pd.DataFrame:
        return pd.DataFrame(map(dict, table.metadata(axis=axis) or ()), table.ids(axis=axis))

    def lineage(ranks: Any) -> str:
        return "; ".join(ranks) if isinstance(ranks, list) else ranks

    words = frame("observation").rename(columns=str.lower)
    words = words.filter(["taxonomy"]).map(lineage).rename(columns={"taxonomy": "description"})
    return Features(table.matrix_data.T, frame("sample"), words)


def _from_file(path: Path, layer: str | None) -> Features:
    name = path.name.lower().removesuffix(".gz")
    if path.is_dir() or name.endswith(".mtx"):
        return _ten_x_folder(_matrix_market(path) or path if path.is_dir() else path)
    if name.endswith(".biom"):
        return _from_biom(_library("biom").load_table(str(path)))
    if name.endswith(".qza"):
        with ZipFile(path) as archive:
            tables = [n for n in archive.namelist() if n.endswith("/data/feature-table.biom")]
            if not tables:
                raise ValueError("it holds no feature table. Pass a taxonomy as descriptions=")
            with _library("h5py").File(BytesIO(archive.read(tables[0]))) as file:
                return _from_biom(_library("biom").Table.from_hdf5(file))
    with _library("h5py").File(path) as file:
        if "observation" in file:
            return _from_biom(_library("biom").Table.from_hdf5(file))
        return _h5ad(file, layer) if "obs" in file else _ten_x(file)


def read_matrix(source: Any, layer: str | None) -> Features:
    """Any of these formats. Its counts stay sparse."""
    name = source if isinstance(source, str | PathLike) else "the AnnData"
    if name is source:
        Path(source).stat()  # a missing file is no fault of its format
    try:
        with warnings.catch_warnings(action="ignore"):  # of older layouts, which are still read
            return _from_file(Path(source), layer) if name is source else _in_memory(source, layer)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OSError,
        EOFError,
        BadZipFile,
    ) as error:
        raise ValueError(f"Cannot read {name}: {str(error).strip().rstrip('.')}.") from None
