"""The sparse rows in PyTorch. The conventions are those of `in_mxnet`."""

import torch
from torch.nn import functional as F


def gat_step(x, head, targets, sources, weight, attention):
    """A weighted bag for each head is 1.5 times as fast as gathering a message for each edge."""
    x = torch.tensor(x, requires_grad=True)
    head, targets, sources, weight, attention = map(
        torch.tensor, (head, targets, sources, weight, attention)
    )
    nodes, heads, _ = head.shape

    def step():
        x.grad = None
        h = (x @ weight).view(head.shape)
        folded = (weight.view(-1, 1, *head.shape[1:]) * attention).sum(3)
        own, other = (x @ folded.flatten(1)).view(nodes, 2, heads).unbind(1)
        scores = F.leaky_relu(own.index_select(0, targets) + other.index_select(0, sources), 0.2)
        peaks = scores.new_zeros(nodes, heads).scatter_reduce(
            0, targets[:, None].expand_as(scores), scores.detach(), "amax", include_self=False
        )
        powers = (scores - peaks.index_select(0, targets)).exp()
        totals = scores.new_zeros(nodes, heads).index_add(0, targets, powers)
        weights = powers / totals.index_select(0, targets)
        starts = torch.searchsorted(targets, torch.arange(nodes + 1))
        y = torch.stack(
            [
                F.embedding_bag(
                    sources,
                    rows.contiguous(),
                    starts,
                    mode="sum",
                    per_sample_weights=factors.contiguous(),
                    include_last_offset=True,
                )
                for rows, factors in zip(h.unbind(1), weights.unbind(1), strict=True)
            ],
            dim=1,
        )
        y.backward(head)
        return y, x.grad

    return step


def topk_100(x):
    x = torch.tensor(x)
    return lambda: torch.topk(x, 100)
