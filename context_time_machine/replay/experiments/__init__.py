"""Test a cause by sending a step again, many times: `why`, `blame`, and the comparison of forks."""
