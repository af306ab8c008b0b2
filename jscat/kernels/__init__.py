"""Array kernels that know nothing of wavelets."""
