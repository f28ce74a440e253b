"""The table of recorders."""

from robo_datasets.sources.series.folder.layouts import agibot, gello, raw_bridge, raw_droid, unitree
from robo_datasets.sources.series.folder.layouts.known import Recorder

RECORDERS = {
    unitree.NAME: Recorder(unitree.find, unitree.read),
    agibot.NAME: Recorder(agibot.find, agibot.read),
    gello.NAME: Recorder(gello.find, gello.read),
    raw_droid.NAME: Recorder(raw_droid.find, raw_droid.read),
    raw_bridge.NAME: Recorder(raw_bridge.find, raw_bridge.read),
}
