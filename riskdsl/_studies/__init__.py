"""Many fits of one model: cross-validation and sweeps."""
