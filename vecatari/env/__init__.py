"""The Gymnasium interfaces: the vector env over a backend, and the single env over one console."""
