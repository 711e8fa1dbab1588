"""Train a factorization machine on this rank's share of each batch, and save its parameters."""

import sys

import ndgrad as mx
from ndgrad.examples.factorization_machine import factorization_machine, made_up_ratings, rows_in

store = mx.kv.create("dist_sync")
mine = slice(store.rank, 256, store.num_workers)
rows, labels = made_up_ratings(600)
batches = mx.io.NDArrayIter(rows[mine], labels[mine], 64 // store.num_workers, False, "discard")
mx.random.seed(store.rank)  # all ranks must start from the first one's values
module = mx.mod.Module(factorization_machine(600, 2))
options = {"eval_metric": "mse", "optimizer_params": {"learning_rate": 5}, "num_epoch": 2}
module.fit(batches, kvstore=store, sparse_row_id_fn=rows_in, **options)
module.save_params(f"{sys.argv[1]}-{store.rank}")
