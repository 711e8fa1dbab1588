"""ndgrad beside PyTorch and MXNet: `python -m benchmarks`. See docs/performance.md."""
