"""Groups of named arrays: NetCDF, HDF5 and Zarr, by the conventions of CF or of AnnData."""
