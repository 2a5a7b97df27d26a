"""Eigenstream beside its peers. Run `make bench`; docs/performance.md explains the method."""
