from robo_datasets.general.source import GeneralSource


class ZarrSource(GeneralSource):
    name = "zarr"
    suffixes = (".zarr.zip",)
