"""Random sampling."""

from ndgrad.operator.sampling.discrete import random_randint, sample_multinomial, shuffle
from ndgrad.operator.sampling.functions import (
    random_exponential,
    random_gamma,
    random_generalized_negative_binomial,
    random_negative_binomial,
    random_normal,
    random_poisson,
    random_uniform,
    sample_exponential,
    sample_gamma,
    sample_generalized_negative_binomial,
    sample_negative_binomial,
    sample_normal,
    sample_poisson,
    sample_uniform,
)

normal, uniform = random_normal, random_uniform

__all__ = [
    "normal",
    "random_exponential",
    "random_gamma",
    "random_generalized_negative_binomial",
    "random_negative_binomial",
    "random_normal",
    "random_poisson",
    "random_randint",
    "random_uniform",
    "sample_exponential",
    "sample_gamma",
    "sample_generalized_negative_binomial",
    "sample_multinomial",
    "sample_negative_binomial",
    "sample_normal",
    "sample_poisson",
    "sample_uniform",
    "shuffle",
    "uniform",
]
