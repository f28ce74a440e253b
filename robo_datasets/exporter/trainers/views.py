"""Which camera is which of a trainer's views."""

import re
from collections.abc import Sequence

from robo_datasets.core.episode import short_name
from robo_datasets.core.info import Info
from robo_datasets.errors import ConversionError

PRIMARY, WRIST, LEFT_WRIST, RIGHT_WRIST = ROLES = ("primary", "wrist", "left_wrist", "right_wrist")
_ON_AN_ARM = re.compile(r"wrist|hand|gripper", re.IGNORECASE)
_MAIN = re.compile(r"high|(?<!lap)top|front|base|agentview|primary|main|head|ego", re.IGNORECASE)


def colour_cameras(info: Info) -> dict[str, str]:
    """The key of each colour camera, by the name that `inspect` shows."""
    cameras = {key: one for key, one in (info.fields or {}).items() if one.is_camera and key in info.labels}
    return {short_name(key): key for key, one in cameras.items() if (one.shape[2], one.dtype) == (3, "uint8")}


class Views:
    """`keys` has the camera of each of `roles` that has one. `notes` and `warnings` tell how they were chosen."""

    def __init__(self, info: Info, trainer: str, roles: Sequence[str], given: Sequence[str]) -> None:
        self._cameras, self._trainer = colour_cameras(info), trainer
        self.warnings: list[str] = []
        if not self._cameras:
            raise ConversionError(f"{trainer} needs a colour camera, and {info.place} has none")
        chosen = self._parse(given, roles)
        free = [name for name in sorted(self._cameras) if name not in chosen.values()]
        on_arms, others = ([name for name in free if bool(_ON_AN_ARM.search(name)) == side] for side in (True, False))
        if PRIMARY not in chosen:
            chosen[PRIMARY] = self._primary(others or on_arms)
        if not any(WRIST in role for role in chosen):
            chosen |= self._wrists([name for name in on_arms if name != chosen[PRIMARY]], roles)
        self.keys = {role: self._cameras[name] for role, name in chosen.items() if name}
        self.notes = [f"  Views: {', '.join(f'{role}={short_name(key)}' for role, key in self.keys.items())}"]
        if unused := [name for name in self._cameras if name not in chosen.values()]:
            self.notes[0] += f"; not used: {', '.join(unused)}"

    def _parse(self, given: Sequence[str], roles: Sequence[str]) -> dict[str, str | None]:
        chosen: dict[str, str | None] = {}
        for pair in given:
            role, _, name = (part.strip() for part in pair.partition("="))
            if role not in roles or role in chosen:
                raise ConversionError(
                    f"--views takes ROLE=CAMERA, with each of {', '.join(roles)} once for {self._trainer}; not {pair!r}"
                )
            if name not in self._cameras and (name != "none" or role == PRIMARY):
                raise ConversionError(f"--views names {name!r}, but the cameras are {', '.join(self._cameras)}")
            chosen[role] = name if name in self._cameras else None
        if {WRIST, LEFT_WRIST} <= chosen.keys():
            raise ConversionError("--views takes wrist for one arm, or left_wrist and right_wrist for two")
        return chosen

    def _primary(self, names: list[str]) -> str:
        """The only camera, or the only one with a name such as `top`, or the first of a numbered series."""
        called_so = [name for name in names if _MAIN.search(name)] or names
        if len({re.sub(r"[\W_\d]", "", name) for name in called_so}) == 1:
            return min(called_so, key=lambda name: (len(name), name))
        example = next(iter(called_so or self._cameras))
        raise ConversionError(
            f"{self._trainer} needs a primary view, and the names {', '.join(called_so or self._cameras)} do not tell "
            f"which that is; pass --views primary={example}, or another"
        )

    def _wrists(self, names: list[str], roles: Sequence[str]) -> dict[str, str]:
        if len(names) <= 1:
            return {WRIST: names[0]} if names else {}
        left, right = ([name for name in names if side in name.lower()] for side in ("left", "right"))
        if LEFT_WRIST in roles and len(left) == len(right) == 1 and left != right:
            return {LEFT_WRIST: left[0], RIGHT_WRIST: right[0]}
        self.warnings.append(
            f"{self._trainer} gets no wrist view, since it could be any of {', '.join(names)}; "
            f"--views wrist={names[0]} chooses one"
        )
        return {}
