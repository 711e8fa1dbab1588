"""A sampler with a stride, and the WikiText datasets."""

from ndgrad.gluon.contrib.data import sampler, text
from ndgrad.gluon.contrib.data.sampler import IntervalSampler
from ndgrad.gluon.contrib.data.text import WikiText2, WikiText103

__all__ = ["IntervalSampler", "WikiText2", "WikiText103", "sampler", "text"]
