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
from pczoo.inference.sharding import Devices
from pczoo.inference.tiles import Layout, pack
from pczoo.inference.trainer import evaluate
from pczoo.models import Bernoulli, Hyper, pcslda

X, y = pczoo.datasets.toy_bars(200, random_state=0)
counts, labels, devices = csr_array(X), y[:, None] * 1.0, Devices(jax.device_count())
rng = np.random.default_rng(0)
params = {"topic_logits": rng.normal(size=(4, 9)), "coef": rng.normal(size=(1, 4))}
hyper = Hyper(4, 9, label_weight=10.0)


def objective(docs, params, hyper):
    return evaluate(pcslda.objective, params, docs, Bernoulli(1), hyper)


def gradient(function, docs):
    return jax.device_get(
        jax.jit(jax.grad(function, argnums=1, has_aux=True))(docs, params, hyper)[0]
    )


parts = [
    pack(counts, 4, labels, rows=rows, layout=Layout(128, 128, 16), scale=devices.count)
    for rows in np.array_split(np.arange(200), devices.count)
]
sharded = gradient(devices.average(objective), devices.deal(parts))
for name, expected in gradient(objective, pack(counts, 4, labels)).items():
    np.testing.assert_allclose(sharded[name], expected, rtol=1e-3, atol=1e-2)

warnings.simplefilter("ignore")
model = pczoo.PCSLDA(n_topics=4, n_devices=-1, max_epochs=2, random_state=0, verbose=False).fit(
    X, y
)
print(devices.count, model.score(X, y), model.components_.tobytes().hex())
