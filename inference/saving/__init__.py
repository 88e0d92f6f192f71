"""A model and its fit in one netCDF file."""

from .atomic import write_whole
from .netcdf import FileError, load, save

__all__ = ["FileError", "load", "save", "write_whole"]
