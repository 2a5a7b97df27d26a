"""A scikit-learn estimator. It needs the extra [sklearn]."""

from eigenstream.sklearn.estimator import PCA

__all__ = ["PCA"]

PCA.__module__ = __name__
