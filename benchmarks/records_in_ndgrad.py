import ndgrad as mx
from benchmarks import records_in_mxnet
from benchmarks.records_rows import record_file
from benchmarks.rows import normal


def photograph(seed):
    """Noise at four scales, which takes 50 kB as a JPEG, about as much as a photograph does."""
    layers = [
        normal(3 * size, 4 * size, 1, seed=seed) * strength
        + normal(3 * size, 4 * size, 3, seed=seed + 1) * strength / 3
        for size, strength in ((1, 40), (4, 20), (16, 12), (64, 7))
    ]
    pixels = 128 + sum(mx.image.imresize(mx.nd.array(x), 500, 375, 2) for x in layers)
    return pixels.clip(0, 255).asnumpy()


def jpeg_records(count):
    if not (path := record_file(count)).exists():
        path.parent.mkdir(exist_ok=True)
        with mx.recordio.MXRecordIO(draft := path.with_suffix(".draft"), "w") as records:
            for number in range(count):
                records.write(mx.recordio.pack_img((0, number, number, 0), photograph(number), 90))
        draft.rename(path)
    return records_in_mxnet.jpeg_records(count)
