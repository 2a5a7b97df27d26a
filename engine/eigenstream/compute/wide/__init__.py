"""Fits that never form the d × d Moments: by the rows' Gram matrix, or by iteration."""
