"""A model as a judge: it reads a run, or says whether a reply meets a check in plain words."""
