"""The store of compiled programs, and the threads."""

import gc
import signal
import threading
import weakref

import jax.numpy as jnp
import numpy as np
import pytest

import pczoo
from pczoo.inference.runtime import compiled, threads
from pczoo.inference.tracing import Traced
from pczoo.inference.training.trainer import Run

ONES = np.ones(3, np.float32)


def test_equal_computations_share_a_key_and_no_others_do():
    def scaled_by(factors):
        return Traced.of(lambda x: jnp.sum(x * factors), ONES)

    def with_waste(x):
        jnp.exp(x)
        return (x * np.arange(3.0)).sum()

    assert scaled_by(np.arange(3.0)) == Traced.of(with_waste, ONES)
    assert scaled_by(np.arange(3.0)) != scaled_by(np.arange(3.0) + 1e-3)
    assert scaled_by(2.0) != scaled_by(3.0)


def test_the_store_drops_the_program_that_was_used_longest_ago(monkeypatch):
    monkeypatch.setattr(compiled, "_store", compiled.OrderedDict())
    kept, dropped = (weakref.ref(compiled.stored(name, set)) for name in ("kept", "dropped"))
    for key in range(compiled.MOST_PROGRAMS):
        compiled.stored(key, set)
        assert compiled.stored("kept", set) is kept()
    gc.collect()
    assert dropped() is None


def test_an_error_in_any_thread_reaches_the_caller():
    assert threads.thread_map(lambda n: sum(threads.thread_map(abs, range(n))), [3, 4]) == [3, 6]
    with pytest.raises(ZeroDivisionError):
        threads.thread_map(lambda n: threads.thread_map(lambda m: 1 / m, [1, n]), [1, 0, 2])


@pytest.fixture
def epochs(monkeypatch):
    """The thread of each epoch, and a list of functions that are called before it."""
    seen, hooks, usual = [], [], Run.epoch

    def epoch(*arguments, **options):
        seen.append(threading.get_ident())
        for hook in hooks:
            hook()
        return usual(*arguments, **options)

    monkeypatch.setattr(Run, "epoch", epoch)
    return seen, hooks


@pytest.mark.slow
def test_one_job_is_one_thread(toy, epochs):
    pczoo.fit_zoo(*toy, n_topics=4, n_jobs=1, random_state=0, verbose=False)
    assert set(epochs[0]) == {threading.get_ident()}


@pytest.mark.slow
def test_an_interrupt_ends_the_zoo_within_an_epoch(toy, epochs):
    seen, hooks = epochs
    hooks.append(
        lambda: len(seen) == 5 and signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    )
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        pczoo.fit_zoo(*toy, n_topics=4, random_state=0, verbose=False)
    for thread in set(threading.enumerate()) - before:
        if not thread.daemon:
            thread.join()
    assert len(seen) <= 5 + 2 * threads.cpu_count()
