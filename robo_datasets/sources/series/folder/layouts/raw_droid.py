"""DROID's recorder: `trajectory.h5`, beside `recordings/MP4/SERIAL.mp4` and `metadata_UUID.json`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from posixpath import basename, join

import numpy as np

from robo_datasets.core.captions import repeated_text
from robo_datasets.core.facts import Fact, Origin, known_spaces
from robo_datasets.core.space import VELOCITY, joints
from robo_datasets.core.survey import MOST_TRIED, spread
from robo_datasets.errors import BadEpisode
from robo_datasets.io.media.camera import Camera
from robo_datasets.io.storage.paths import AnyPath, stamp
from robo_datasets.sources.series.folder.contents import reading
from robo_datasets.sources.series.folder.layouts.known import Known, folders_down_to, takes_in_folders
from robo_datasets.sources.series.folder.offers import Offer, Offers
from robo_datasets.sources.series.folder.streams import Kind, Stream, require_content
from robo_datasets.sources.series.folder.takes import Take
from robo_datasets.sources.series.names import vector
from robo_datasets.sources.series.recording import Layout
from robo_datasets.transforms.spaces.open_x import DROID

NAME = "raw_droid"
FILE, VIDEO_FOLDER = "trajectory.h5", "recordings/MP4"
STATE, ACTION = "trajectory/observation/robot_state", "trajectory/action"
PROMPT = "trajectory/current_task"
# By their roles in the metadata. The names are those of the RLDS release.
CAMERAS = {"ext1": "exterior_image_1_left", "ext2": "exterior_image_2_left", "wrist": "wrist_image_left"}
CAPTION_KEYS = ("language_instruction1", "language_instruction2", "language_instruction3")

_FPS = 15
_SPACES = {
    f"{STATE}/cartesian_position": DROID["observation/cartesian_position"],
    f"{STATE}/gripper_position": DROID["observation/gripper_position"],
    f"{STATE}/joint_positions": DROID["observation/joint_position"],
    f"{STATE}/joint_velocities": (joints(7, mode=VELOCITY),),
} | {key.replace("action_dict", ACTION): space for key, space in DROID.items() if key.startswith("action_dict/")}
_CAMERA_TYPES, _WRIST_TYPE = "trajectory/observation/camera_type/", 0
_MOST_UNEQUAL = 3  # frames by which a video may differ from the rows: cameras stop a moment before the robot
_SIDE_BY_SIDE = 3  # both eyes are 32:9, and one is 16:9
_METADATA = re.compile(r"metadata_(.+)\.json")
_ANNOTATIONS = re.compile(r"aggregated-annotations.*\.json")
_NOT_READ = re.compile(r"recordings/MP4/.*\.json|trajectory_im\d+\.h5")  # frames' times; a smaller copy for training
# The recorder draws these from its menu. They name a kind of task, with examples, or none at all.
_PLACEHOLDER = re.compile(r"\(ex: |^Do any(thing you like| task, and then| two tasks| three tasks)")


def find(root: AnyPath, streams: Sequence[Stream]) -> list[Take]:
    """A download that broke off may have only an episode's metadata, or only its videos."""
    files = [one for one in streams if one.names == (FILE,)]
    if not any(_is_its_file(root / one.file) for one in islice(spread(files), MOST_TRIED)):
        return []
    folders = [one.folder for one in files]
    folders += [one.folder for one in streams if _METADATA.fullmatch(one.names[0]) and "+" in one.names[0]]
    filmed = (one.folder for one in streams if f"/{one.folder}".endswith(f"/{VIDEO_FOLDER}"))
    folders += [folder.removesuffix(VIDEO_FOLDER).rstrip("/") for folder in filmed]
    annotations = tuple(file for one in streams if _ANNOTATIONS.fullmatch(one.names[0]) for file in one.files)
    own = [one for one in streams if one.file not in annotations]
    return [replace(_sorted_out(take), side_files=annotations) for take in takes_in_folders(folders, own)]


def _is_its_file(path: AnyPath) -> bool:
    from robo_datasets.io import hdf5

    with suppress(BadEpisode, OSError), hdf5.open_file(require_content(path)) as file:
        return {"observation/robot_state/joint_positions", "action/joint_position"} <= hdf5.list_datasets(file).keys()
    return False


def _sorted_out(take: Take) -> Take:
    """A `-stereo` video is read only where the left eye has no file of its own."""
    inside = {one.file.removeprefix(join(take.name, "")): (path, one) for path, one in take.streams}
    streams, unread = [], []
    for file, (path, one) in inside.items():
        if _NOT_READ.fullmatch(file) or ("stereo" in file and re.sub(r"[-_]?stereo", "", file) in inside):
            unread.append(one.file)
        elif _METADATA.fullmatch(file):
            streams.append(("metadata", replace(one, kind=Kind.NOTES)))
        else:
            is_its_video = one.kind is Kind.VIDEO and file.startswith(VIDEO_FOLDER)
            streams.append((join(VIDEO_FOLDER, re.sub(r"[-_]?stereo", "", one.label)) if is_its_video else path, one))
    return replace(take, streams=tuple(streams), unread=tuple(unread))


def read(offers: Offers) -> Known:
    state = {f"{STATE}/joint_positions": "joint", f"{STATE}/gripper_position": "gripper"}
    action = {f"{ACTION}/joint_position": "joint", f"{ACTION}/gripper_position": "gripper"}
    if not any(path == "trajectory" for path, _ in offers.take.streams):
        raise BadEpisode(f"has no {FILE}. Copy it again")
    offers.require(*state, *action)
    rows = offers.by_path[f"{STATE}/joint_positions"].series.length
    serials = _serials(offers)
    _name_cameras(offers, serials, rows)
    _name_series(offers, serials)
    dropped = _stop_at_the_shortest(offers, rows)
    spec = vector("state", offers, state) | vector("action", offers, action)
    spec |= {"fps": _FPS, "relative_actions": False, "robot_type": "franka"}
    prompt = _prompt(offers)
    offers.by_path[PROMPT] = Offer.of(repeated_text(prompt, rows - dropped), "trajectory", is_part=True)
    captions = _published_captions(offers) or [prompt]
    return Known(
        Layout(NAME, spec, spaces=known_spaces(_SPACES)),
        next(filter(None, captions), None),
        _success(offers),
        Fact(_FPS, Origin.STATED),
        Counter({("last steps, which a video lacks", "dropped"): dropped} if dropped else {}),
        captions,
    )


def _serials(offers: Offers) -> dict[str, str]:
    """Each camera's serial, by role. The exterior ones are in the order of their serials, as in the RLDS release."""
    stated = {role: offers.values.get(f"metadata/{role}_cam_serial") for role in CAMERAS}
    if all(stated.values()):
        return {role: str(serial) for role, serial in stated.items()}
    types = {basename(path): offers.numbers(path).flat[0] for path in offers.by_path if path.startswith(_CAMERA_TYPES)}
    wrists, others = (sorted(one for one in types if (types[one] == _WRIST_TYPE) == on) for on in (True, False))
    found = dict(zip(("ext1", "ext2"), others, strict=False)) | dict(zip(("wrist",), wrists, strict=False))
    return found or {role: str(serial) for role, serial in stated.items() if serial}


def _name_cameras(offers: Offers, serials: Mapping[str, str], rows: int) -> None:
    """Names the cameras by role, or numbers them if nothing tells it. A profile can still take each by its file."""
    videos = sorted(path for path, _ in offers.take.streams if path.startswith(f"{VIDEO_FOLDER}/"))
    if fused := [path for path in videos if basename(path) == "fused"]:
        videos.remove(fused[0])
        offers.leave_out(fused[0], "shows the two exterior cameras again, side by side")
    paths = {CAMERAS[role]: join(VIDEO_FOLDER, serial) for role, serial in serials.items()}
    others = [path for path in videos if path not in paths.values()]
    paths |= {f"camera_{number}": path for number, path in enumerate(others, 1)}
    if not paths and not offers.cameras():
        offers.refuse_camera(CAMERAS["wrist"], _why_missing(offers, "every video"))
    for name, path in paths.items():
        if path in offers.broken_cameras:
            offers.broken_cameras.remove(path)
            offers.refuse_camera(name, offers.unreadable.pop(path))
        elif path not in offers:
            offers.refuse_camera(name, _why_missing(offers, f"{path}.mp4"))
        elif abs((frames := offers.by_path[path].series.length) - rows) > _MOST_UNEQUAL:
            del offers.by_path[path]
            offers.refuse_camera(
                name,
                f"({path}.mp4) has {frames:,} frames for {rows:,} steps, so that they may not belong together. "
                "Make it again from its SVO file",
            )
        else:
            camera = offers.by_path[path].load(set())
            assert isinstance(camera, Camera)
            offers.by_path[name] = Offer.of(_left_eye(camera)[:rows], name)
            offers.by_path[path] = Offer.of(_left_eye(camera)[:rows], name, is_part=True)


def _why_missing(offers: Offers, what: str) -> str:
    if (offers.root / join(offers.take.name, "recordings/SVO")).is_dir():
        return (
            f"is only in recordings/SVO, which nothing but the ZED SDK can read: {what} is missing. "
            "Run DROID's scripts/convert/svo_to_mp4.py, or download the MP4 files"
        )
    return f'cannot be read: {what} is missing. Download it, or give a profile with "cameras": {{}}'


def _left_eye(camera: Camera) -> Camera:
    height, width, channels = camera.frame_shape
    if width < _SIDE_BY_SIDE * height:
        return camera
    return camera.converted(_left_half, (height, width // 2, channels))


def _left_half(pixels: np.ndarray) -> np.ndarray:
    return pixels[:, : pixels.shape[1] // 2].copy()


def _name_series(offers: Offers, serials: Mapping[str, str]) -> None:
    """Calibrations and times are stored by serial, which differs from rig to rig. They get the role's name too."""
    roles = {serial: role for role, serial in serials.items()}
    for path, offer in list(offers.by_path.items()):
        serial = basename(path).partition("_")[0]
        if path.startswith("trajectory/") and serial in roles:
            offers.by_path[path] = replace(offer, series=replace(offer.series, is_part=True))
            offers.by_path[path.replace(f"/{serial}", f"/{roles[serial]}")] = offer


def _stop_at_the_shortest(offers: Offers, rows: int) -> int:
    """Frame i is of row i, whatever rate a video declares. Gives the number of rows that go."""
    videos = [
        one.series.length
        for path, one in offers.by_path.items()
        if path.startswith(VIDEO_FOLDER) and one.series.field.is_camera
    ]
    if (steps := min([rows, *videos])) < rows:
        longer = {path: one for path, one in offers.by_path.items() if steps < one.series.length <= rows}
        offers.by_path |= {path: one.at(slice(steps)) for path, one in longer.items() if one.stream not in offers.notes}
    return rows - steps


def outcome_folders(offers: Offers) -> list[str]:
    """The folders from `success` or `failure` down to the episode's own. Empty if it lies in neither."""
    folders = folders_down_to(offers)
    depth = max(3, offers.take.name.count("/") + 1)  # above the input, only the recorder's `success/DAY/TIME` counts
    places = [place for place in range(-min(depth, len(folders)), -1) if folders[place] in ("success", "failure")]
    return folders[places[-1] :] if places else []


def _success(offers: Offers) -> bool | None:
    """The folder outranks the files, as in the RLDS release: people correct a label by moving the episode."""
    if folders := outcome_folders(offers):
        return folders[0] == "success"
    stated = (offers.values.get(f"{file}/success") for file in ("metadata", "trajectory"))
    return next((bool(one) for one in stated if isinstance(one, bool | int)), None)


def _prompt(offers: Offers) -> str:
    """The task that the operator was shown, if someone had typed it."""
    in_metadata, in_file = (offers.values.pop(key, None) for key in ("metadata/current_task", PROMPT))
    prompt = str(in_metadata or in_file or "").strip()
    return "" if _PLACEHOLDER.search(prompt) else prompt


def _published_captions(offers: Offers) -> list[str]:
    """The episode's three published captions, of which some may be blank. Empty if it has none."""
    names = (_METADATA.fullmatch(one.names[0]) for path, one in offers.take.streams if path == "metadata")
    uuids = [*(found[1] for found in names if found), str(offers.values.get("metadata/uuid"))]
    for file in (offers.root / name for name in reversed(offers.take.side_files)):
        published = _annotations_in(file, stamp(file))
        if isinstance(published, str):
            raise BadEpisode(f"{file} {published}")
        for uuid in (uuid for uuid in uuids if any(published.get(uuid, ()))):
            return published[uuid]
    return []


@lru_cache(maxsize=8)  # one file serves all episodes
def _annotations_in(file: AnyPath, _stamp: object) -> Mapping[str, list[str]] | str:
    """The captions by uuid; or the file's fault, so that a broken file is not parsed for each episode either."""
    try:
        listed = reading.tree_of(require_content(file)).items()
        return {uuid: [(texts.get(key) or "").strip() for key in CAPTION_KEYS] for uuid, texts in listed}
    except BadEpisode as error:
        return str(error)
    except AttributeError:
        return f"does not hold texts such as {CAPTION_KEYS[0]} under each episode's uuid. Download it again"
