"""The benchmarks that asv tracks. The folders beside them hold scripts, which asv does not import."""
