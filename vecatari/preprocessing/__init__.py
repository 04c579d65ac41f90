"""The frame pipeline: max-pooling, grayscale, crop, resize, stacking and scaling, as kernels on preallocated arrays."""
