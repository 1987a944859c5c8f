"""Scores, spectra, climates and modes: a Dataset in, a labelled Dataset out, and no plotting.

Every analysis reads its input block by block. Its result names its kind in the attribute
``analysis``, by which ``result.climop.plot()`` chooses the figure.
"""
