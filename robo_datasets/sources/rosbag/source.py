from robo_datasets.general.source import GeneralSource


class BagSource(GeneralSource):
    name = "rosbag"
    suffixes = (".bag", ".db3", ".mcap")
