"""Traffic and memory of a sharded table: `mpiexec -n N python -m benchmarks.distributed ROWS`."""

import sys

import ndgrad as mx
from benchmarks.rows import skewed
from benchmarks.worker import megabytes
from ndgrad import autograd, gluon, nd

STEPS, BATCH, WIDTH = 100, 4096, 64


def main(rows):
    store = mx.kv.create("dist_sync")
    nd.ones(1 << 15).norm()  # loads the tuned tier
    baseline = megabytes("VmRSS")
    table = gluon.nn.ShardedEmbedding(rows, WIDTH)
    table.initialize()
    trainer = gluon.Trainer(table.collect_params(), "adam", kvstore=store)
    for step in range(STEPS):
        ids = nd.array(skewed(rows, BATCH, seed=[step, store.rank]), dtype="int64")
        with autograd.record():
            loss = table(ids).square().sum()
        loss.backward()
        trainer.step(BATCH * store.num_workers)
    means = nd.array([store.bytes_sent / STEPS / 2**20, megabytes("VmHWM") - baseline])
    store.allreduce([means])
    sent, peak = (means / store.num_workers).asnumpy()
    if store.rank == 0:
        whole = 3 * rows * WIDTH * 4 / 2**20
        print(f"| {rows:,} | {whole:,.0f} | {store.num_workers} | {sent:.2f} | {peak:,.0f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]))
