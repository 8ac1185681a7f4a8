def warn_of_coarse_bins(standins, trees):
    pass
