"""Comparing models on many data sets, as `ovig compare` and `ovig reproduce` do.

`design` lists a study's runs, `protocol` makes one run, and `runner` spreads the runs over worker
processes. `folder` drives all three and writes the results, with the sections that `report` builds.
"""
