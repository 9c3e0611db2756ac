"""Keep a rerun, and the served part of a fork, from changing anything outside its private copy."""
