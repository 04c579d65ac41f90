"""Snapshots of single envs: the `State` class, its byte format, and the kernels that clone and restore an env."""
