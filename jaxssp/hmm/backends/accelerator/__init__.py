"""The JAX backend, for GPUs and TPUs."""
