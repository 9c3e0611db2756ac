"""Find the steps of a failed run that deserve a look, without calling a model."""
