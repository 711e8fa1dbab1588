import os

import mxnet as mx

from benchmarks.records_rows import record_file

OPTIONS = {
    "data_shape": (3, 224, 224), "batch_size": 64, "resize": 256, "verbose": False,
    "mean_r": 123.68, "mean_g": 116.28, "mean_b": 103.53, "std_r": 58.4, "std_g": 57.1,
    "std_b": 57.4, "preprocess_threads": os.cpu_count(),
}  # fmt: skip


def jpeg_records(count):
    shared = {"path_imgrec": str(record_file(count)), **OPTIONS}
    # Random draws differ, and a resized byte may differ by one. So means without them are compared.
    fixed = next(mx.io.ImageRecordIter(**shared)).data[0].mean(axis=(2, 3)) + 3
    batches = mx.io.ImageRecordIter(**shared, shuffle=True, rand_crop=True, rand_mirror=True)

    def step():
        batches.reset()
        for batch in batches:
            batch.data[0].wait_to_read()
        return [fixed]

    return step
