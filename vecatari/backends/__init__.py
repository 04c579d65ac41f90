"""Backends run the envs of a batch. They do not depend on Gymnasium, and trust their arguments."""
