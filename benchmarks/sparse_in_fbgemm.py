"""The rows of bags in FBGEMM, the engine of TorchRec."""

import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm
from fbgemm_gpu.split_embedding_configs import EmbOptimType, SparseType

from benchmarks.sparse_rows import TABLES


def bags_step(ids, offsets, head, table):
    ids, offsets, head, table = map(torch.tensor, (ids, offsets, head, table))
    on_card = ids.is_cuda
    location = fbgemm.EmbeddingLocation.DEVICE if on_card else fbgemm.EmbeddingLocation.HOST
    device = fbgemm.ComputeDevice.CUDA if on_card else fbgemm.ComputeDevice.CPU
    net = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(*table.shape, location, device)] * TABLES,
        weights_precision=SparseType.from_dtype(table.dtype),
        optimizer=EmbOptimType.EXACT_ROWWISE_ADAGRAD,
        learning_rate=0.01,
        eps=1e-8,
        stochastic_rounding=False,
    )
    for weight in net.split_embedding_weights():
        weight.copy_(table)

    def step():
        y = net(ids, offsets)
        y.backward(head)  # which also updates the rows
        return [y]

    return step


bags_float16 = bags_step
