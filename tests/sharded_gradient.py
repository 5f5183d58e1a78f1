"""sharded_gradient.py [PORT RANK] fails if sharding changes the gradient. See test_sharding.py."""

import sys
import warnings

import jax
import numpy as np

if len(sys.argv) > 1:
    address = f"127.0.0.1:{sys.argv[1]}"
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(sys.argv[2]),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
else:
    jax.config.update("jax_num_cpu_devices", 4)

from scipy.sparse import csr_array

import pczoo
from pczoo.fitting import starts
from pczoo.inference.objective import run
from pczoo.inference.runtime.compiled import quick_jit
from pczoo.inference.runtime.devices import Devices
from pczoo.inference.runtime.tiles import Dataset, Layout, pack, stack
from pczoo.inference.training.blocks import evaluate_blocks
from pczoo.models import Bernoulli, Hyper, pcslda

X, y = pczoo.datasets.toy_bars(200, random_state=0)
counts, labels, devices = csr_array(X), y[:, None] * 1.0, Devices(jax.device_count())
rng = np.random.default_rng(0)
params = {"topic_logits": rng.normal(size=(9, 4)), "coef": rng.normal(size=(1, 4))}
hyper = Hyper(4, 9, label_weight=10.0, word_term="left_out")


def gradient(function, docs):
    return jax.device_get(
        quick_jit(jax.grad(function, argnums=1, has_aux=True))(docs, params, hyper)[0]
    )


def whole(docs, params, hyper):
    outcome = run(pcslda.objective, params, docs, Bernoulli(1), hyper)
    return outcome.priors + outcome.documents, outcome.report


def on_device(blocks, params, hyper, key):
    return evaluate_blocks(pcslda.objective, params, blocks, Bernoulli(1), hyper, key)


def sharded(group, params, hyper):
    return devices.average(on_device)(
        jax.tree.map(lambda leaf: leaf[0], group), params, hyper, jax.random.PRNGKey(0)
    )


blocks = [
    pack(
        Dataset.of(counts, labels), 4, rows=rows, layout=Layout(64, 64, 16), scale=2 * devices.count
    )
    for rows in np.array_split(np.arange(200), 2 * devices.count)
]
found = gradient(sharded, devices.deal(stack([stack(blocks)])))
for name, expected in gradient(whole, pack(Dataset.of(counts, labels), 4)).items():
    np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=1e-2)

# Each host's starts come out a little differently, as they may on a GPU.
logits_of = starts.logits_of
starts.logits_of = lambda topics: logits_of(topics + 1e-4 * jax.process_index())
warnings.simplefilter("ignore")
model = pczoo.PCSLDA(n_topics=4, n_devices=-1, max_epochs=2, random_state=0, verbose=False).fit(
    X, y
)
print(devices.count, model.score(X, y), model.components_.tobytes().hex())
