"""Benchmarks beside the peers. Run each as `python -m experiments.<name> --help`."""
