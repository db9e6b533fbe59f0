"""Speed, memory and statistical benchmarks. Run them with `python -m benchmarks [NAME ...]`."""
