"""A backend that runs the envs of a batch on threads of this process."""
