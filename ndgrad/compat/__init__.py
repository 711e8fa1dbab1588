"""What only code written against MXNet's insides needs. It acts only under `alias_as_mxnet`."""
