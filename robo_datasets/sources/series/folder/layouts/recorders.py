"""The table of recorders."""

from robo_datasets.sources.series.folder.layouts import agibot, gello, unitree
from robo_datasets.sources.series.folder.layouts.known import Recorder

RECORDERS = {
    unitree.NAME: Recorder(unitree.find, unitree.read),
    agibot.NAME: Recorder(agibot.find, agibot.read),
    gello.NAME: Recorder(gello.find, gello.read),
}
