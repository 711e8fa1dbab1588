"""The default lists of operators, which a program may edit before it calls `init`."""

from ndgrad.contrib.amp.lists import symbol_fp16

__all__ = ["symbol_fp16"]
