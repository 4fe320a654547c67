"""Says why a breach is blamed on a dataset."""
