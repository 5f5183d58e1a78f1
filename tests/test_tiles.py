from operator import itemgetter

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.sparse import csr_array

from pczoo.inference.runtime.batches import Minibatches, choose_plan
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.runtime.tiles import Dataset, Layout, pack, padded_vocabulary, tiles_needed

CPU = jax.devices("cpu")[0]
count_matrices = arrays(
    np.int64, array_shapes(min_dims=2, max_dims=2, max_side=70), elements=st.integers(0, 3)
)


def unpacked(docs, n_words):
    counts = np.zeros((len(docs.real), n_words))
    np.add.at(counts, (np.asarray(docs.owner)[:, None], docs.word_ids), docs.counts)
    assert not counts[~np.asarray(docs.real)].any()
    return counts[np.asarray(docs.real)]


@given(count_matrices, st.integers(1, 40), st.integers(0, 3))
def test_packing_loses_nothing_and_keeps_owners_sorted(counts, width, spare):
    sparse = csr_array(counts)
    layout = Layout(len(counts) + spare, tiles_needed(sparse, width).sum() + spare + 1, width)
    docs = pack(Dataset.of(sparse), 2, layout=layout)
    np.testing.assert_array_equal(unpacked(docs, counts.shape[1]), counts)
    assert (np.diff(docs.owner) >= 0).all()


@given(count_matrices, st.integers(1, 3), st.sampled_from([2, 2000]))
def test_minibatches_hold_every_document_once(counts, n_devices, n_topics):
    sparse, rows = csr_array(counts), np.arange(len(counts))
    plan = choose_plan(sparse, n_topics, Devices(n_devices))._replace(in_group=3)
    batches = Minibatches(Dataset.of(sparse, rows[:, None] * 1.0), rows, 2, plan, 0)
    groups = [jax.device_get(batches.group(i, Devices())) for i in range(batches.n_groups)]
    places = [(batch, block) for batch in range(plan.in_group) for block in range(plan.n_blocks)]
    blocks = [jax.tree.map(itemgetter(place), group) for group in groups for place in places]
    blocks = blocks[: len(batches) * plan.n_blocks]
    found = np.vstack([unpacked(docs, counts.shape[1]) for docs in blocks])
    assert sorted(batches.rows) == list(rows)
    assert plan.n_blocks % n_devices == 0
    assert {docs.scale for docs in blocks} == {len(blocks)}
    np.testing.assert_array_equal(found, counts[batches.rows])
    labels = {index: group.labels[..., 0] for index, group in enumerate(groups)}
    np.testing.assert_array_equal(batches.collect(labels), batches.rows)


def test_more_topics_or_devices_cut_the_same_batch_into_more_blocks():
    counts = csr_array(np.ones((8000, 64)))
    plans = [choose_plan(counts, k, Devices(n, CPU)) for k, n in [(4, 1), (4, 4), (256, 1)]]
    assert [plan.n_blocks for plan in plans] == [1, 4, 8]
    assert {plan.n_blocks * plan.block.n_tiles for plan in plans} == {1024}


def test_only_a_vocabulary_larger_than_the_batch_enlarges_it():
    def n_tiles(n_words):  # 100,000 documents of 10 words
        words = np.arange(1_000_000) % n_words
        counts = csr_array((np.ones(len(words)), words, np.arange(0, len(words) + 1, 10)))
        plan = choose_plan(counts, 25, Devices(1, CPU))
        return plan.n_blocks * plan.block.n_tiles

    assert n_tiles(100) == n_tiles(10_000) < n_tiles(100_000)


def test_one_label_in_a_hundred_reaches_every_minibatch():
    counts = csr_array(np.ones((4000, 5)))
    labels = np.where(np.arange(4000) < 40, 1.0, np.nan)[:, None]
    batches = Minibatches(
        Dataset.of(counts, labels), np.arange(4000), 2, choose_plan(counts, 2, Devices()), 0
    )
    seen = np.isfinite(batches.group(0, Devices()).labels)[: len(batches)].sum(axis=(1, 2, 3))
    assert min(seen) >= 1
    assert max(seen) - min(seen) <= 1


def test_a_layout_that_is_too_small_is_refused():
    with pytest.raises(ValueError, match="do not fit"):
        pack(Dataset.of(csr_array(np.ones((2, 9)))), 2, layout=Layout(2, 3, 8))


@given(st.integers(1, 10**7))
def test_vocabulary_padding_is_small(n_words):
    assert n_words <= padded_vocabulary(n_words) <= max(n_words + 15, 1.125 * n_words)
