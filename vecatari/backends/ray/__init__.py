"""A backend that distributes the envs of a batch over Ray actors."""
