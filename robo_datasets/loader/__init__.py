"""Random access to any dataset, and its training samples, batches and mixtures. It needs no training library."""
