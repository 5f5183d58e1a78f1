"""Where the work goes, and how little passes between the host and the device."""

import os
import subprocess
import sys
from dataclasses import dataclass

import jax
import numpy as np
import pytest
from reference import planted, quiet
from scipy.sparse import csr_array

from pczoo.estimator.schema import Training
from pczoo.fitting.runs import start_run
from pczoo.fitting.starts import make_start, starting_topics
from pczoo.inference import placement
from pczoo.inference.runtime import batches
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.runtime.memo import Memo
from pczoo.inference.training import trainer
from pczoo.models import Bernoulli

CPU = jax.devices("cpu")[0]


@dataclass(frozen=True)
class Accelerator:
    gibibytes: float = 80
    platform: str = "gpu"

    def memory_stats(self):
        return {"bytes_limit": self.gibibytes * 2**30}


def run_on(n_docs):
    _, counts, shares = planted(n_docs)
    training = Training.of(counts, shares[:, 0] > 0.3, None, None, Bernoulli())
    problem = quiet(word_model="multinomial")._problem(training, Memo())
    return start_run(problem, make_start(problem, starting_topics(problem, "lda", None), None))


@pytest.mark.parametrize("n_docs", [1000, 8000])
def test_an_epoch_is_two_calls_and_moves_no_documents_or_params(n_docs, monkeypatch):
    run, moved, calls = run_on(n_docs), [], []
    run.epoch()

    def note(tree, kind):
        moved.extend(leaf.nbytes for leaf in jax.tree.leaves(tree) if isinstance(leaf, kind))

    def watched(compile_):
        def program(*static, **options):
            def call(*arguments):
                calls.append(note(arguments, np.ndarray))
                return compile_(*static, **options)(*arguments)

            return call

        return program

    put, get = jax.device_put, jax.device_get
    monkeypatch.setattr(jax, "device_put", lambda x, to: note(x, np.ndarray) or put(x, to))
    monkeypatch.setattr(jax, "device_get", lambda x: note(x, jax.Array) or get(x))
    monkeypatch.setattr(run.trainer.sweep, "_compiled", watched(run.trainer.sweep._compiled))
    monkeypatch.setattr(trainer, "compiled", watched(trainer.compiled))
    before = np.array(run.params["topic_logits"])
    run.epoch()
    assert len(run.batches) > 10
    assert len(calls) == 2  # the steps, and a copy of their average
    assert 0 < sum(moved) < 2000  # the order, the random keys and the steps' values
    assert all(isinstance(value, jax.Array) for value in run.params.values())
    assert not np.allclose(run.params["topic_logits"], before)


def test_batches_that_do_not_fit_are_streamed_and_give_the_same_model(monkeypatch):
    monkeypatch.setattr(batches, "MOST_IN_GROUP", 5)
    kept = run_on(1000)
    monkeypatch.setattr(batches, "KEPT_BYTES", 0)
    streamed = run_on(1000)
    assert [kept.epoch(), kept.epoch()] == [streamed.epoch(), streamed.epoch()]
    np.testing.assert_array_equal(kept.batches.doc_topic(), streamed.batches.doc_topic())
    assert len(kept.batches._packed) == kept.batches.n_groups > 1
    assert not streamed.batches._packed
    assert all(isinstance(each, np.ndarray) for each in streamed.batches._starts.values())


def test_the_batch_follows_the_device_and_its_memory():
    def plan(n_docs, device, online=False):  # documents of 64 words
        words = np.tile(np.arange(64, dtype=np.int32), n_docs)
        counts = csr_array((np.ones(len(words), np.int8), words, np.arange(0, len(words) + 1, 64)))
        return batches.choose_plan(counts, 25, Devices(1, device), online)

    def n_docs(plan):
        return plan.n_blocks * plan.block.n_docs

    host, small, large = (plan(300_000, each) for each in (CPU, Accelerator(4), Accelerator()))
    assert [n_docs(host), n_docs(small), n_docs(large)] == [1024, 4096, 16_384]
    assert large.n_blocks == large.n_lanes == 1 < host.n_lanes
    assert large.in_group * n_docs(large) > 300_000  # so an epoch is one call
    assert large.n_kept >= 1
    assert n_docs(plan(300_000, Accelerator(), online=True)) == n_docs(host)
    assert n_docs(plan(8000, Accelerator())) == n_docs(plan(8000, CPU))


def test_only_a_large_job_goes_to_the_accelerator_unless_the_user_chooses(monkeypatch):
    gpu = Accelerator()
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: [CPU if backend else gpu])
    assert Devices.for_job(1, 1e7).own is CPU
    assert Devices.for_job(1, 1e8).own is gpu
    with jax.default_device("cpu"):
        assert Devices.for_job(1, 1e8).own is CPU
    monkeypatch.setattr(placement, "_chosen", lambda: gpu)
    assert Devices.for_job(1, 1).own is gpu


ON_A_SECOND_DEVICE = """
import jax, numpy as np, pczoo
from pczoo.inference.runtime import devices
from pczoo.inference.training.trainer import Run

used, epoch = set(), Run.epoch
def noting(run, *arguments, **options):
    value = epoch(run, *arguments, **options)
    used.update(run.params["coef"].devices())
    return value
Run.epoch = noting

def fitted():
    used.clear()
    X, y = pczoo.datasets.toy_bars(200, random_state=0)
    model = pczoo.PCSLDA(n_topics=4, max_epochs=2, random_state=0, verbose=False).fit(X, y)
    return model.predict_proba(X), used.copy()

first, second = jax.devices()
expected, _ = fitted()
with jax.default_device(second):  # the user's choice must reach every thread
    chosen = fitted()
devices.device_for = lambda n_cells: second  # as an accelerator, it does nothing but train
for found, where in chosen, fitted():
    assert where == {second}, where
    np.testing.assert_array_equal(found, expected)
"""


@pytest.mark.slow
def test_a_fit_on_another_device_is_the_same_fit():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    command = [sys.executable, "-W", "ignore", "-c", ON_A_SECOND_DEVICE]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
