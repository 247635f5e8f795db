"""Reading, checking, matching, searching for copies and splitting, for 64 px images and 100 neurons, with one file in
the named format and the other in `.npy`. The floor reads only the named file.
"""

import datetime
import pickle
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pynwb
import xarray as xr
from common import SEED
from PIL import Image
from scipy.io import loadmat, savemat
from timing import row

from striate.recordings.cadena import load_cadena
from striate.recordings.own import load_own
from striate.recordings.store import describe
from striate.study.dataset import Dataset


def stimulus_files(images):
    """Each format's settings, and a bare way to read it."""
    np.save("i.npy", images), np.savez_compressed("i.npz", images=images), savemat("i.mat", {"images": images})
    with h5py.File(name := f"i{len(images)}.h5", "w") as file:
        file["images"] = images
    yield "npy", {"stimuli": "i.npy"}, np.load
    yield "npz", {"stimuli": "i.npz"}, lambda path: np.load(path)["images"]
    yield "MATLAB", {"stimuli": "i.mat"}, loadmat
    yield "HDF5", {"stimuli": name}, lambda path: h5py.File(path, locking=False)["images"][:]
    for kind in ("PNG", "JPEG", "TIFF"):
        Path(folder := f"{kind}{len(images)}").mkdir()
        for number, image in enumerate(images):
            Image.fromarray(image).save(f"{folder}/{number}.{kind.lower()}")
        yield kind, {"stimuli": folder}, lambda path: [np.asarray(Image.open(each)) for each in Path(path).iterdir()]


def response_files(counts):
    wide = pd.DataFrame(counts).add_prefix("n").rename_axis(index="image", columns="neuron")
    long = wide.stack().rename("count").reset_index()
    wide.to_csv("wide.csv"), long.to_csv("long.csv", index=False), long.to_parquet("long.parquet")
    wide.to_excel("wide.xlsx")
    named = xr.Dataset({"responses": (("image", "neuron"), counts)})
    named.to_netcdf(netcdf := f"r{len(counts)}.nc", engine="h5netcdf"), named.to_zarr("r.zarr", mode="w", zarr_format=2)
    yield "Wide CSV", {"responses": "wide.csv"}, pd.read_csv
    yield "Long CSV", {"responses": "long.csv"}, pd.read_csv
    yield "Parquet", {"responses": "long.parquet"}, pd.read_parquet
    yield "Excel", {"responses": "wide.xlsx"}, pd.read_excel
    yield "NetCDF", {"responses": netcdf}, lambda path: xr.load_dataset(path, engine="h5netcdf")
    yield "zarr", {"responses": "r.zarr"}, lambda path: xr.load_dataset(path, engine="zarr")

    spikes = long.loc[long.index.repeat(long["count"])].assign(time=lambda table: table.image + 0.1)
    spikes[["neuron", "time"]].to_csv("spikes.csv", index=False)
    pd.DataFrame({"image": wide.index, "onset": wide.index}).to_csv("onsets.csv", index=False)
    counted = {"responses": None, "window": (0, 0.5)}
    yield "Spike times", {"spikes": "spikes.csv", "onsets": "onsets.csv"} | counted, pd.read_csv
    file = pynwb.NWBFile("benchmark", "benchmark", datetime.datetime.now(datetime.UTC))
    file.add_trial_column("image", "the image shown")
    for image in wide.index:
        file.add_trial(float(image), image + 0.5, image=image)
    for _, times in spikes.groupby("neuron").time:
        file.add_unit(spike_times=times.values)
    with pynwb.NWBHDF5IO(nwb := f"r{len(counts)}.nwb", "w") as io:
        io.write(file)
    yield "NWB", {"spikes": nwb} | counted, lambda path: pynwb.read_nwb(path).units.to_dataframe()


def cadena_pickle(count, rng):
    rows, ones = np.arange(count)[:, None], np.ones(166, int)
    contents = {
        "images": 255 * rng.random((count, 140, 140), np.float32),
        "responses": np.float64(rng.poisson(2, (4, count, 166))),
        **{"image_ids": rows, "image_numbers": rows // 5, "image_types": np.full((count, 1), "original")},
        **{"repetitions": 4 * ones, "subject_id": ones, "session_id": ones, "unit_id": ones.cumsum()},
    }
    Path("cadena.pkl").write_bytes(pickle.dumps(contents, 3))
    return Path("cadena.pkl")


def measure(quick):
    rng = np.random.default_rng(SEED)
    for count in (1000,) if quick else (1000, 10_000):
        images, counts = rng.integers(0, 256, (count, 64, 64), np.uint8), rng.poisson(2, (count, 100))
        np.save("c.npy", counts)
        for name, files, bare in (*stimulus_files(images), *response_files(counts)):
            dataset = Dataset(**{"stimuli": "i.npy", "responses": "c.npy"} | files)
            path = next(iter(files.values()))
            row(f"{name}, {count:,} images", lambda: describe(load_own(dataset), None), "a read", lambda: bare(path))
    path = cadena_pickle(count := 1000 if quick else 7250, rng)
    unpickle = lambda: pickle.loads(path.read_bytes())
    row(f"Cadena's format, {count:,} images of 140 px", lambda: describe(load_cadena(path), None), "a read", unpickle)
