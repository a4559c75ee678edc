"""Infrastructure shared by the benchmarks."""
