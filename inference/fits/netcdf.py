"""`bz.save` and `bz.load`. docs/files.md describes the format."""

import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo.models.limits import require_room
from bayeszoo.models.saving.format1 import migrate
from bayeszoo.models.saving.json_form import from_json
from bayeszoo.models.saving.schema import read_spec, write_spec
from bayeszoo.models.zoo_model import ZooModel

from ..chains.results import as_coordinate
from ..chains.stacks import Fit, from_tree, to_tree
from ..engines.catalogue import engine_for
from .atomic import write_whole
from .pairing import engine_and_posterior, renew_digest, require_same_data, same_labels

FORMAT = 2
_GROUP, _VERSION = "bayeszoo_model", "bayeszoo_format"
# What the contents of an altered file can provoke.
_FAULTS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    RuntimeError,
    TypeError,
    ValueError,
)


class FileError(ValueError):
    """The file is not one that `bz.load` can open. The message says why.

    It may be cut short, damaged or altered, written by another program, or of a newer format.

    See Also
    --------
    load : Raises it.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> from pathlib import Path
    >>> _ = Path("notes.txt").write_text("Not a fit.")
    >>> try:
    ...     bz.load("notes.txt")
    ... except bz.FileError as error:
    ...     print(error)
    notes.txt is not a netCDF-4 file, or is cut short or damaged.
    """


def save(path: str | os.PathLike[str], model: pm.Model, fit: Fit) -> Path:
    """Write a zoo model and its fit to one netCDF file, which ArviZ can also open by itself.

    The file holds the draws, your data, the resolved priors and the seed. An existing file is
    replaced only once the new one is complete.

    Parameters
    ----------
    path
        Where to write, usually a name that ends in ".nc". Its folder must exist.
    model
        A model as a `bz.models` factory returned it.
    fit
        Draws from that model's posterior.

    Returns
    -------
    pathlib.Path
        The path that was written.

    Raises
    ------
    DataError
        If the model holds what a file cannot, such as a mixture prior or a basis of your own.
    ValueError
        If the fit is of another model.

    See Also
    --------
    load : Opens the file again.
    report : Writes a page for people to read.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> model = bz.models.beta_bernoulli([1, 0, 1, 1])
    >>> fit = bz.sample(model, random_seed=1, progressbar=False)
    >>> bz.save("coin.nc", model, fit).name
    'coin.nc'
    """
    record, arrays = write_spec(engine_for(model, "bz.save").spec)
    engine_and_posterior(model, tree := to_tree(fit), "bz.save", prior=False)
    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    require_same_data(model, tree)
    named = {"record": np.frombuffer(json.dumps(record).encode("ascii"), np.uint8)} | arrays
    groups[_GROUP] = xr.Dataset(
        {name: ([f"length_{n}_{i}" for i, n in enumerate(a.shape)], a) for name, a in named.items()}
    )
    whole = xr.DataTree.from_dict({name: _writable(group) for name, group in groups.items()})
    whole.attrs = _plain(tree.attrs) | {_VERSION: FORMAT}
    # In memory first, since HDF5 does not recover from a write that fails.
    whole.to_netcdf(content := io.BytesIO(), engine="h5netcdf")
    return write_whole(path, content.getbuffer())


def load(path: str | os.PathLike[str]) -> tuple[pm.Model, Fit]:
    """The model and the fit that `bz.save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path
        A file from this version of bayeszoo or an earlier one, with either PyMC 5 or 6.

    Returns
    -------
    model : pymc.Model
        The zoo model, with the data and priors that it had. It can be sampled again.
    fit : xarray.DataTree
        The draws. With PyMC 5 they are an `arviz.InferenceData`.

    Raises
    ------
    FileError
        If the file is damaged, foreign or of a newer format.

    See Also
    --------
    save : Writes the file.

    Examples
    --------
    >>> import bayeszoo as bz
    >>> model = bz.models.beta_bernoulli([1, 0, 1, 1])
    >>> path = bz.save("coin.nc", model, bz.sample(model, random_seed=1, progressbar=False))
    >>> model, fit = bz.load(path)
    >>> fit.posterior["theta"].shape
    (4, 1000)
    """
    with Path(path).open("rb") as file:
        try:
            _require_room_for(file)
            tree = xr.load_datatree(file, engine="h5netcdf")
        except MemoryError as error:
            raise FileError(f"{path} cannot be opened. {error}") from error
        except (OSError, *_FAULTS) as error:
            raise FileError(
                f"{path} is not a netCDF-4 file, or is cut short or damaged."
            ) from error
    version = tree.attrs.pop(_VERSION, None)
    if not isinstance(version, int | np.integer):
        raise FileError(f"{path} was not written by bz.save. arviz.from_netcdf may open it.")
    if version > FORMAT:
        raise FileError(
            f"{path} has format {version}, and this bayeszoo reads up to {FORMAT}. Upgrade it."
        )
    try:
        groups = {name: node.to_dataset() for name, node in tree.children.items()}
        model = ZooModel(read_spec(_record(groups.pop(_GROUP), version)))
        fit = xr.DataTree.from_dict({name: _relabelled(g, model) for name, g in groups.items()})
        fit.attrs = tree.attrs
        engine_and_posterior(model, fit, "bz.load")
        require_same_data(model, fit)
        if version == 1:
            renew_digest(model, fit)
    except _FAULTS as error:
        raise FileError(f"The model in {path} cannot be rebuilt: {error!r}.") from error
    return model, from_tree(fit)


def _require_room_for(file: BinaryIO) -> None:
    """HDF5 lets a small file declare arrays of any size. Those that `save` writes are all there."""
    sizes: list[int] = []
    with h5py.File(file) as opened:
        opened.visititems(lambda _, a: sizes.append(a.nbytes if isinstance(a, h5py.Dataset) else 0))
    require_room((sum(sizes) - file.seek(0, os.SEEK_END)) / 8, "Its arrays", "It may be damaged.")
    file.seek(0)


def _record(stored: xr.Dataset, version: Any) -> Any:
    """The model's record in the present format."""
    arrays = {name: variable.values for name, variable in stored.data_vars.items()}
    if version > 1:
        return from_json(json.loads(arrays["record"].tobytes()), arrays)
    numbered = [arrays[f"a{i}"] for i in range(len(arrays) - 1)]
    return migrate(json.loads(arrays["spec"].tobytes()), numbered)


def _plain(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    """netCDF has no booleans, None or dicts, and nutpie's attributes hold them."""
    return {
        key: value
        if isinstance(value, str | int | float | np.number) and not isinstance(value, bool)
        else json.dumps(value, default=str)
        for key, value in attrs.items()
    }


def _writable(group: xr.Dataset) -> xr.Dataset:
    """Numbers get checksums, and what netCDF has no type for becomes text."""
    variables = {}
    for name, variable in group.variables.items():
        values = np.asarray(variable)
        if values.dtype == object:
            values = np.array([str(value) for value in values.flat], str).reshape(values.shape)
        is_numbers = values.dtype.kind in "biuf" and values.ndim and values.size
        encoding = {"fletcher32": True} if is_numbers else {}
        variables[name] = xr.Variable(variable.dims, values, _plain(variable.attrs), encoding)
    return xr.Dataset(variables, attrs=_plain(group.attrs)).set_coords(list(group.coords))


def _relabelled(group: xr.Dataset, model: pm.Model) -> xr.Dataset:
    """Labels that were written as text, or as counts of time, get their types back."""
    for dim, labels in model.coords.items():
        is_converted = dim in group.coords and group[dim].dtype.kind in "OUMm"
        if is_converted and same_labels(group[dim], labels):
            group = group.assign_coords({dim: as_coordinate(labels)})
    return group.drop_encoding()
