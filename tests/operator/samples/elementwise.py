from ndgrad import nd
from tests.operator.sample import Sample, normal

SAMPLES = [
    Sample(nd.tanh, normal(3, 4)),
    Sample(nd.broadcast_mul, normal(3, 4), normal(1, 4)),
    Sample(nd.multiply, normal(3, 4), rhs=2.5),
]
