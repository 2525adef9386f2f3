"""The forge: from a spec to a candidate, through trials, to a package that others can install."""
