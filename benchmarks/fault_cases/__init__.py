"""The faults that benchmarks/faults.py brings about. tests/faults runs a few of each."""
