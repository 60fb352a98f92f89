"""SNARE-seq of the adult mouse cortex, rebuilt from public files."""

import os

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from scbridge._formats.bundle import bundle
from scbridge.datasets._download import fetch

BASE_URL = (
    "https://raw.githubusercontent.com/PeterZZQ/scMoMaT/"
    "dbd954de4b1be415cdea543baf2856df0fda6992/data/real/MOp_5batches/"
)
SHA256 = {
    "GxC1.npz": "44e48e6243954feafe0541f33b6b116093ca1ed4a25fc2f3ca146d89d1ab1bab",
    "GxR.npz": "a08249c98fb40a18c8271c9653bbd9540c23464135bf1b02f37a1243d472489f",
    "RxC1.npz": "59d6f46dc4e908194bfc859b7773bc666d96ab74d9386b0a8f92d6b29dfcacf7",
    "genes.txt": "9d722d1d281f5ff152dc8a1fb257fec883b8aa28ea3f4f79783d0595dd8b4833",
    "meta_c1.csv": "05ea13be8042f66ee51516ccf9fd28ca43972498a69748a9e89b5b1ca280b037",
    "regions.txt": "d77319b1ad8a51af2c97ffa5d23d5458e95356b1926e9ae4e0ab821cc7e492a3",
}
OBS_COLUMNS = {"Ident": "cell_type", "cluster (remapped)": "cell_type_coarse", "Batch": "batch"}


def snare_cortex(*, cache_dir: str | os.PathLike[str] | None = None) -> MuData:
    """Load 9,190 nuclei of adult mouse cortex, measured by SNARE-seq.

    The data are those of Chen, Lake and Zhang (2019; GEO GSE126074), as cut down to 1,677 genes
    and 25,734 peaks in the scMoMaT repository (MIT licence). The first call downloads 6 MB, and
    every call verifies the files' checksums. Nuclei labelled `"Mis"` are left out.

    Parameters
    ----------
    cache_dir
        The files are kept in its subfolder `snare_cortex`. By default it is the folder named by
        the environment variable `SCBRIDGE_CACHE`, or else the user's cache folder. A folder that
        already holds the files needs no network, and may be read-only.

    Returns
    -------
    Counts of the same nuclei in the modalities `"rna"`, `"atac"` (gene activity) and `"peaks"`.
    Each has `obs["cell_type"]` (22 types), `obs["cell_type_coarse"]` and `obs["batch"]`.
    """
    files = {
        name: fetch(BASE_URL + name, checksum, cache_dir, f"snare_cortex/{name}")
        for name, checksum in SHA256.items()
    }

    cells = pd.read_csv(files["meta_c1.csv"], index_col=0)
    labelled = (cells["Ident"] != "Mis").to_numpy()
    obs = cells.loc[labelled, list(OBS_COLUMNS)].rename(columns=OBS_COLUMNS).astype("category")
    genes = files["genes.txt"].read_text(encoding="utf-8").split()
    regions = files["regions.txt"].read_text(encoding="utf-8").split()
    intervals = ["{}:{}-{}".format(*region.rsplit("_", 2)) for region in regions]
    rna, peaks = (sparse.load_npz(files[name])[:, labelled] for name in ("GxC1.npz", "RxC1.npz"))
    activity = sparse.load_npz(files["GxR.npz"]) @ peaks

    def modality(features_by_cells: sparse.csr_matrix, features: list[str]) -> AnnData:
        counts = features_by_cells.T.tocsr().astype(np.float32)
        return AnnData(counts, obs=obs.copy(), var=pd.DataFrame(index=features))

    return bundle(
        {
            "rna": modality(rna, genes),
            "atac": modality(activity, genes),
            "peaks": modality(peaks, intervals),
        }
    )
