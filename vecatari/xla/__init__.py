"""A view of a batch for JAX programs. Only `kernels` and `errors` can be imported without JAX."""
