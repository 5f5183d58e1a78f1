"""Time and memory on simulated corpora, each in a process of its own and from a memory map."""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import expit

PAPER = 29_774
CASES = {  # documents, words, topics, and whether to time a whole fit
    "tenth": (PAPER // 10, 5126, 25, True),
    "paper": (PAPER, 5126, 25, True),
    "tenfold": (10 * PAPER, 5126, 25, True),
    "wide": (PAPER, 100_000, 200, False),
}
PARTS = ("data", "indices", "indptr")
N_LABELS, N_TRUE_TOPICS, LENGTH = 11, 40, 150


def simulate(folder: Path, n_docs: int, n_words: int) -> None:
    """Save documents of 150 tokens from 40 topics, with 11 labels that depend on them."""
    rng = np.random.default_rng(0)
    topic_word = rng.gamma(0.1, size=(N_TRUE_TOPICS, n_words)) / np.sqrt(np.arange(1, n_words + 1))
    shares = rng.dirichlet(np.full(N_TRUE_TOPICS, 0.1), n_docs)
    labels = rng.random((n_docs, N_LABELS)) < expit(
        shares @ rng.normal(-1, 4, (N_TRUE_TOPICS, N_LABELS))
    )
    blocks = []
    for block in np.array_split(shares, n_docs // 20_000 + 1):
        by_topic = rng.multinomial(LENGTH, block).T
        rows = np.concatenate([np.repeat(np.arange(len(block)), tokens) for tokens in by_topic])
        pairs = zip(by_topic, topic_word, strict=True)
        words = np.concatenate(
            [rng.choice(n_words, n.sum(), p=topic / topic.sum()) for n, topic in pairs]
        )
        places = rows.astype(np.int32), words.astype(np.int32)
        blocks.append(csr_array((np.ones(len(rows), np.float32), places), (len(block), n_words)))
    counts = vstack(blocks, format="csr")
    for name in PARTS:
        np.save(folder / name, getattr(counts, name))
    np.save(folder / "labels", labels)


def measure(name: str, folder: Path) -> None:
    """Fit one case within a budget of 45 seconds, and time an epoch."""
    import pczoo
    from benchmarks.kernels import epoch_seconds

    n_docs, n_words, n_topics, whole = CASES[name]
    arrays = tuple(np.load(folder / f"{part}.npy", mmap_mode="r") for part in PARTS)
    counts, labels = csr_array(arrays, (n_docs, n_words)), np.load(folder / "labels.npy")
    model = pczoo.PCSLDA(n_topics=n_topics, random_state=0, verbose=False, max_time=45)
    fit = ""
    if whole:
        began = time.perf_counter()
        model.fit(counts, labels)
        fit = f"{model.n_epochs_} epochs chosen, fit {time.perf_counter() - began:.1f} s, "
        model.init = model.components_
    epoch = epoch_seconds(model, counts, labels, repeats=1)
    print(
        f"{name}: {n_docs:,} × {n_words:,}, K={n_topics}, {counts.nnz:,} non-zeros, {fit}"
        f"epoch {epoch:.2f} s = {1e9 * epoch / (counts.nnz * n_topics):.1f} ns a non-zero × K, "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB",
        flush=True,
    )


def main() -> None:
    """Run the named cases, or all."""
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2], Path(sys.argv[3]))
        return
    for name in sys.argv[1:] or CASES:
        with TemporaryDirectory() as folder:
            simulate(Path(folder), *CASES[name][:2])
            subprocess.run(
                [sys.executable, "-m", "benchmarks.scale", "--measure", name, folder], check=True
            )


if __name__ == "__main__":
    main()
