"""The `AnnDataManager` through which all data is read."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Self
from weakref import WeakValueDictionary, finalize

import pandas as pd
import rich.pretty  # scvi-tools 1.4.2 also uses it, without importing it
from anndata import AnnData
from mudata import MuData
from scvi.data import AnnDataManager, AnnDataManagerValidationCheck

from scbridge._checks import InputError
from scbridge._data.assays import guess_assay, require_assay
from scbridge._data.fields import Field, fields_of, state_table
from scbridge._data.joint import JointReader
from scbridge._data.layout import Layout, Source
from scbridge._data.options import Options
from scbridge._data.reader import Reader
from scbridge._formats.bundle import bundle

#: Which object each scvi-tools identifier was registered for. A copy carries the same one.
_owners: WeakValueDictionary[str, MuData] = WeakValueDictionary()


class Manager(AnnDataManager):
    """Holds the fields of some modalities, and reads them from its own data or from other data."""

    fields: list[Field]

    @classmethod
    def of(
        cls,
        layout: Layout,
        sources: list[Source],
        model_name: str | None = None,
        setup_args: Mapping[str, Any] | None = None,
    ) -> Self:
        """Make the fields of `sources`, without registering any data."""
        arguments = {"setup_method_name": "setup_mudata", "setup_args": dict(setup_args or {})}
        return cls(
            [field for source in sources for field in fields_of(layout, source)],
            {"model_name": model_name, **arguments},
            AnnDataManagerValidationCheck(check_if_view=False, check_fully_paired_mudata=False),
        )

    def register(self, mdata: MuData) -> Self:
        """Check every field against a MuData, and make it the manager's own."""
        for field in self.fields:
            field.validate_field(mdata)
        if _owners.get(mdata.uns.get("_scvi_uuid", ""), mdata) is not mdata:
            del mdata.uns["_scvi_uuid"]  # a copy of registered data must not replace the original
        self.register_fields(mdata)
        _owners[self.adata_uuid] = mdata
        return self

    def keep_in(self, store: dict[str, "Manager"]) -> None:
        """Enter a class's `store` of setups, for as long as the user holds the data."""
        store[self.adata_uuid] = kept = copy(self)
        kept.adata = None
        finalize(self.adata, store.pop, self.adata_uuid, None)

    @staticmethod
    def kept_in(store: Mapping[str, "Manager"], mdata: object) -> "Manager | None":
        """Give the setup of this very object, if the `store` has one."""
        uuid = mdata.uns.get("_scvi_uuid", "") if isinstance(mdata, MuData) else ""
        if uuid not in store or _owners.get(uuid) is not mdata:
            return None
        manager = copy(store[uuid])
        manager.adata = mdata
        return manager

    def get_from_registry(self, registry_key: str) -> Any:
        """Give one field's values, wherever in the MuData they are."""
        field = {field.registry_key: field for field in self.fields}[registry_key]
        return field.get_field_data(self.adata)

    def reader(self, source: Source, mdata: MuData | None = None) -> Reader:
        """Open one modality of the registered data, or of other data, which is left as it is."""
        if source.parts:
            return JointReader(source, [self.reader(part, mdata) for part in source.parts])
        fields = [field for field in self.fields if field.source is source]
        fields = fields or fields_of(self.fields[0].layout, source)  # such as a query's partner
        return Reader(self.adata if mdata is None else mdata, fields)


def print_registry(registry: Mapping[str, Any], *, with_states: bool) -> None:
    """Print the keywords of the setup, and each field's place, counts and state."""
    rich.print(f"Set up for {registry['model_name']} with scvi-tools {registry['scvi_version']}:")
    rich.pretty.pprint(registry["setup_args"])
    for key, entry in registry["field_registries"].items():
        state = entry["state_registry"] if with_states else entry["summary_stats"]
        rich.print(state_table(key, entry["data_registry"] | state))


def as_mudata(data: AnnData | MuData, modality: str) -> MuData:
    """Wrap an AnnData, which is not copied, as the only modality of a MuData."""
    if isinstance(data, MuData):
        return data
    if not isinstance(data, AnnData):
        raise InputError(f"Expected a MuData or an AnnData, not a {type(data).__name__}.")
    if not isinstance(data.obs, pd.DataFrame):
        raise InputError(
            "The `obs` and `var` of this AnnData are lazy. Load them, and leave the counts on "
            "disk: `AnnData(adata.X, obs=adata.obs.to_memory(), var=adata.var.to_memory())`."
        )
    return bundle({modality: data})


def as_new_sample(
    data: AnnData | MuData, trained: Layout, options: Options, query: object
) -> MuData:
    """Wrap an AnnData under the name `query`, or else that of an earlier query of its assay."""
    if isinstance(data, AnnData) and data.is_view:
        raise InputError("The new sample is a view, which cannot take results. Pass `.copy()`.")
    if isinstance(query, str) or not isinstance(data, AnnData):
        return as_mudata(data, str(query))
    mapped = [value for value in vars(options).values() if isinstance(value, Mapping) and value]
    if mapped:  # the user's keywords have named it
        return as_mudata(data, next(iter(mapped[0])))
    cells = as_mudata(data, "query")["query"]
    assay = options.assay or guess_assay(
        cells, "query", layer=options.layer, usual=trained.usual_assay
    )
    options.assay = require_assay(assay, "query")
    return as_mudata(
        data, next((s.modality for s in trained.queries if s.assay == assay), "query")
    )


def share_record(mdata: MuData, key: str) -> None:
    """Give a lone modality the record of its run, since the user may hold only that AnnData."""
    if len(mdata.mod) == 1:
        next(iter(mdata.mod.values())).uns[key] = mdata.uns[key]


def make_actual(mdata: MuData) -> None:
    """Turn views into data of their own, as results cannot be written to a view."""
    if not isinstance(mdata, MuData):
        raise InputError(
            f"Expected a MuData, not a {type(mdata).__name__}. Build one with "
            "`mudata.MuData({'rna': reference, 'atac': query})`."
        )
    for name, adata in mdata.mod.items():
        if adata.is_view and adata.isbacked:
            raise InputError(
                f"Modality {name!r} is a view of a file, which cannot take results. Write the "
                "subset to a file of its own, or load it with `.to_memory()`."
            )
    if mdata.is_view:
        mdata.obs = mdata.obs.copy()  # assigning to a view makes it a copy, in place
    for name, adata in list(mdata.mod.items()):
        if adata.is_view:
            mdata.mod[name] = adata.copy()


def plain_arguments(arguments: Any) -> Any:
    """Describe keywords in plain types. Tables and paths are named only by their kind."""
    if isinstance(arguments, Mapping):
        tables = ("annotation", "orthologs", "rename_labels")
        return {
            str(k): "(table)" if k in tables and v is not None else plain_arguments(v)
            for k, v in arguments.items()
        }
    if isinstance(arguments, list | tuple | set):
        return [plain_arguments(value) for value in arguments]
    return (
        arguments if arguments is None or type(arguments) in (bool, int, float) else str(arguments)
    )
