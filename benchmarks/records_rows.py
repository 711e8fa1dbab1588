"""Decoding and augmenting JPEG records. MXNet alone is a peer, since the format is its own."""

from pathlib import Path

import numpy as np

from benchmarks.rows import row


def record_file(count):
    """Where ndgrad, which runs first and has an encoder, leaves the pictures for its peer."""
    return Path(__file__).parent.parent / f".peers/jpeg-{count}.rec"


@row(0.8, peers=("mxnet",))
def jpeg_records(n):
    """One pass over 256 pictures of 500x375: resize, crop to 224x224, mirror and normalise."""
    return (np.array(n(256)),)
