"""BridgeData's recorder: `DATE/raw/traj_groupG/trajN/`, with `obs_dict.pkl`, `policy_out.pkl` and `imagesK/`."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from posixpath import join

from robo_datasets.core.captions import non_blank
from robo_datasets.core.facts import Fact, Origin, known_spaces
from robo_datasets.core.fields import TEXT
from robo_datasets.core.space import joints
from robo_datasets.core.survey import MOST_TRIED, spread
from robo_datasets.errors import BadEpisode
from robo_datasets.io.storage.paths import AnyPath, stamp
from robo_datasets.io.text import read_text
from robo_datasets.sources.series.folder.contents import reading
from robo_datasets.sources.series.folder.layouts.known import Known, folders_down_to, takes_in_folders
from robo_datasets.sources.series.folder.offers import Offers
from robo_datasets.sources.series.folder.streams import Stream, require_content
from robo_datasets.sources.series.folder.takes import Take
from robo_datasets.sources.series.names import vector
from robo_datasets.sources.series.recording import Layout
from robo_datasets.transforms.spaces.open_x import BRIDGE

NAME = "raw_bridge"
STATE, ACTION = "obs_dict/full_state", "policy_out/actions"

_FPS = 5
_OBSERVATIONS, _COMMANDS, _LABELS = "obs_dict.pkl", "policy_out.pkl", "lang.txt"
_AGENT = "agent_data.pkl"  # it holds ROS's own classes, and no series
_TIMES, _MAIN_CAMERA = "obs_dict/time_stamp", "images0"
_POSE = ["x", "y", "z", "roll", "pitch", "yaw", "gripper"]
_SPACES = {
    STATE: BRIDGE["observation/state"],
    "obs_dict/state": BRIDGE["observation/state"],
    "obs_dict/qpos": (joints(6),),
    ACTION: BRIDGE["action"],
}
_FOLDER = re.compile(r"(?:.*/)?traj_group\d+/traj\d+(?=/|$)")
_CAMERA = re.compile(r"(depth_)?images\d+")
_SESSION = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")
_END_OF_LAG, _EARLIEST = datetime(2021, 7, 23, tzinfo=UTC), datetime(2020, 1, 1, tzinfo=UTC)


def find(root: AnyPath, streams: Sequence[Stream]) -> list[Take]:
    """The recorder saves the pictures first, so after a crash a trajectory may have nothing else."""
    files = [one for one in streams if one.names == (_OBSERVATIONS,)]
    if not any(_is_its_folder(root / one.folder) for one in islice(spread(files), MOST_TRIED)):
        return []
    folders = [one.folder for one in streams if one.names[0] in (_OBSERVATIONS, _COMMANDS)]
    folders += [found[0] for one in streams if (found := _FOLDER.match(one.folder))]
    return [
        replace(
            take,
            streams=tuple((path, one) for path, one in take.streams if one.names[0] not in (_AGENT, _LABELS)),
            side_files=(join(take.name, _LABELS),),
            absent="in an lmdb folder, which Bridge's own converter skips" if "lmdb" in take.name else None,
        )
        for take in takes_in_folders(folders, streams)
    ]


def _is_its_folder(folder: AnyPath) -> bool:
    with suppress(BadEpisode, OSError):
        series = reading.contents_of(require_content(folder / _OBSERVATIONS)).arrays
        return "full_state" in series and (folder / _COMMANDS).exists()
    return False


def read(offers: Offers) -> Known:
    """The last observation has no action, and is left for whoever takes the series to drop."""
    for file in (_OBSERVATIONS, _COMMANDS):
        if not any(one.names[0] == file for _, one in offers.take.streams):
            raise BadEpisode(f"has no {file}. Copy it again")
    if listed := offers.by_path.get("policy_out"):  # plain arrays, and not dictionaries
        offers.by_path |= {ACTION: listed, "policy_out": replace(listed, series=replace(listed.series, is_part=True))}
    offers.require(STATE, ACTION)
    rows, actions = (offers.by_path[path].series.length for path in (STATE, ACTION))
    if actions != rows - 1:
        raise BadEpisode(f"has {actions:,} actions for {rows:,} observations; expected one fewer. Copy it again")
    _check_cameras(offers, rows)
    counters = Counter[tuple[str, str]]()
    if _has_lag(offers):
        _undo_lag(offers, rows)
        counters["first observations, for the camera's lag before 23 July 2021", "dropped"] = 1
    spec = vector("state", offers, {STATE: _POSE}) | vector("action", offers, {ACTION: _POSE})
    spec |= {"fps": _FPS, "relative_actions": True, "robot_type": "widowx", "depth_unit": "mm"}
    captions = _captions(offers.root / offers.take.side_files[0])
    layout = Layout(NAME, spec, spaces=known_spaces(_SPACES))
    return Known(layout, next(iter(captions), None), None, Fact(_FPS, Origin.STATED), counters, captions)


def _check_cameras(offers: Offers, rows: int) -> None:
    if _MAIN_CAMERA not in offers and _MAIN_CAMERA not in offers.broken_cameras:
        offers.refuse_camera(_MAIN_CAMERA, "is missing. Copy it again")
    for path in filter(_CAMERA.fullmatch, offers.cameras()):
        if (numbers := offers.numbered[path].tolist()) != list(range(rows)):
            lost = sorted(set(range(rows)).difference(numbers))
            fault = f"lacks im_{lost[0]}" if lost else "has too many images"
            del offers.by_path[path]
            offers.refuse_camera(path, f"{fault}: there are {len(numbers):,} for {rows:,} observations. Copy it again")


def _has_lag(offers: Offers) -> bool:
    """Whether the camera lagged. The session's date tells, as in Bridge's own converter, or else the time stamps."""
    if session := next(filter(_SESSION.fullmatch, reversed(folders_down_to(offers))), None):
        return session < f"{_END_OF_LAG:%Y-%m-%d}"
    if _TIMES not in offers or offers.by_path[_TIMES].series.field.dtype == TEXT:
        return False
    return bool(_EARLIEST.timestamp() <= offers.numbers(_TIMES).flat[0] < _END_OF_LAG.timestamp())


def _undo_lag(offers: Offers, rows: int) -> None:
    """Observation t + 1 goes with action t."""
    if rows < 3:
        raise BadEpisode("has a single action, and no image of it, since its camera lagged; --exclude it")
    for path, offer in offers.by_path.items():
        if offer.series.length in (rows, rows - 1):
            offers.by_path[path] = offer.at(slice(1, None) if offer.series.length == rows else slice(-1))


def _captions(file: AnyPath) -> list[str]:
    """A line with `confidence` is the labeller's own rating."""
    try:
        lines = read_text(file).splitlines() if stamp(file)[0] else []
    except ValueError as error:
        raise BadEpisode(f"{_LABELS} {error}") from None
    return non_blank([line.strip() for line in lines if "confidence" not in line])
