"""Online biased matrix factorization and its error monitor."""
