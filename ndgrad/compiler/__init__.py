"""Fusing calls into compiled kernels: `jit`, and what `hybridize()` and executors run on.

| Modules | Job |
|---|---|
| `fuser`, `deferral`, `calls` | Putting calls off, and finding their sequence again |
| `jitting`, `tracing`, `program` | Keeping what a function did, and doing it again without it |
| `segment`, `joint`, `taping`, `saving`, `gradients` | Running deferred calls, both ways |
| `lowering`, `symbolic`, `windows` | A call as primitives, by running its kernel on symbols |
| `primitives`, `building` | The primitives and their views |
| `fusion`, `schedule`, `memory`, `executable` | The passes |
| `cpu`, `cuda` | Printing and running kernels |
"""

from ndgrad.compiler.jitting import jit

__all__ = ["jit"]
