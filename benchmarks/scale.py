"""Time and memory on simulated corpora, each in a process of its own and from a memory map."""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import expit


class Case(NamedTuple):
    """The size of a corpus, and the settings of its fit. `growth` enlarges the minibatches."""

    n_docs: int
    n_words: int = 5126
    n_topics: int = 25
    max_time: float | None = None
    n_devices: int = 1
    growth: int = 1


PAPER, N_TEST = 29_774, 2_000
CASES = {
    "tenth": Case(PAPER // 10),
    "paper": Case(PAPER),
    "two-devices": Case(PAPER, n_devices=2),
    "tenfold": Case(10 * PAPER),
    "accelerator-batches": Case(10 * PAPER, growth=16),
    "budget": Case(10 * PAPER, max_time=30),
    "many-topics": Case(PAPER, n_topics=200),
    "wide": Case(PAPER, 100_000, 200),
}
PARTS = ("data", "indices", "indptr")
N_LABELS, N_TRUE_TOPICS, LENGTH = 11, 40, 150


def simulate(name: str, folder: Path) -> None:
    """Save documents of 150 tokens from 40 topics, with 11 labels that depend on them."""
    n_docs, n_words = CASES[name][:2]
    rng = np.random.default_rng(0)
    topic_word = rng.gamma(0.1, size=(N_TRUE_TOPICS, n_words)) / np.sqrt(np.arange(1, n_words + 1))
    coef = rng.normal(-1, 4, (N_TRUE_TOPICS, N_LABELS))
    shares = rng.dirichlet(np.full(N_TRUE_TOPICS, 0.1), n_docs + N_TEST)
    labels = rng.random((len(shares), N_LABELS)) < expit(shares @ coef)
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
    for split, span in ("train", slice(n_docs)), ("test", slice(n_docs, None)):
        for part in PARTS:
            np.save(folder / f"{split}_{part}", getattr(counts[span], part))
        np.save(folder / f"{split}_labels", labels[span])


def _open(folder: Path, split: str, n_words: int) -> tuple[csr_array, Any]:
    labels = np.load(folder / f"{split}_labels.npy")
    arrays = tuple(np.load(folder / f"{split}_{part}.npy", mmap_mode="r") for part in PARTS)
    return csr_array(arrays, (len(labels), n_words)), labels


def measure(name: str, folder: Path) -> None:
    """Fit one case, score it on new documents, and time its epochs."""
    import jax
    from sklearn.metrics import roc_auc_score

    from benchmarks.kernels import epoch_seconds
    from pczoo import PCSLDA
    from pczoo.inference.runtime import batches

    n_docs, n_words, n_topics, max_time, n_devices, growth = CASES[name]
    if growth > 1:  # as on an accelerator, to see what that does to the model
        vars(batches).update(room_on=lambda *_: (growth, batches.KEPT_BYTES))
    jax.config.update("jax_num_cpu_devices", n_devices)
    counts, labels = _open(folder, "train", n_words)
    model = PCSLDA(
        n_topics=n_topics, max_time=max_time, n_devices=n_devices, random_state=0, verbose=False
    ).fit(counts, labels)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    test, test_labels = _open(folder, "test", n_words)
    auc = roc_auc_score(test_labels, model.predict_proba(test))
    words = -model.heldout_likelihood(test, n_samples=32).per_token
    epoch = epoch_seconds(model.set_params(init=model.components_), counts, labels, repeats=3)
    print(
        f"{name}: {n_docs:,} × {n_words:,}, K={n_topics}, {counts.nnz:,} non-zeros, "
        f"fit {model.fit_time_:.1f} s with {model.n_epochs_} epochs chosen, peak {peak:.2f} GiB, "
        f"AUC {auc:.3f}, word NLL {words:.3f}, "
        f"epoch {epoch:.2f} s = {1e9 * epoch / (counts.nnz * n_topics):.1f} ns a non-zero × K",
        flush=True,
    )


def main() -> None:
    """Run the named cases, or all."""
    jobs = {"--simulate": simulate, "--measure": measure}
    if sys.argv[1:] and sys.argv[1] in jobs:
        jobs[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
        return
    for name in sys.argv[1:] or CASES:
        with TemporaryDirectory() as folder:
            # A child inherits its parent's peak memory, so the parent does none of the work.
            for job in "--simulate", "--measure":
                command = ["-W", "ignore", "-m", "benchmarks.scale", job, name, folder]
                subprocess.run([sys.executable, *command], check=True)


if __name__ == "__main__":
    main()
