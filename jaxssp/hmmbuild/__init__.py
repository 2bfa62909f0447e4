"""Building profile HMMs: match columns, sequence weights, estimation and simulated evolution."""
