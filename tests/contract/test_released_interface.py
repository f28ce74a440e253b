"""Every function, class, argument and flag that a release's manual showed is still there, and means the same.

`stored/interface_N.json` holds those of one release. A change that `CHANGELOG.md` announces is made in it too.
For a new release: python -m tests.contract.test_released_interface N, and delete what the manual does not show.
"""

import dataclasses
import inspect
import json
import sys
from pathlib import Path

import pytest

import robo_datasets as rd
from robo_datasets import builders
from robo_datasets.cli import app

STORED = Path(__file__).parent / "stored"
RELEASES = {path.stem: json.loads(path.read_text()) for path in sorted(STORED.glob("interface_*.json"))}
every_release = pytest.mark.parametrize("released", RELEASES.values(), ids=RELEASES)


def default_of(value):
    if value is inspect.Parameter.empty:
        return "required"
    if dataclasses.is_dataclass(value) and value == type(value)():
        return f"{type(value).__name__}()"
    return repr(value)


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return {
        one.name: {"place": None if one.kind == one.KEYWORD_ONLY else place, "default": default_of(one.default)}
        for place, one in enumerate(found)
    }


def names():
    offered = {}
    for name in rd.__all__:
        value = getattr(rd, name)
        if inspect.isclass(value) and issubclass(value, Exception):
            offered[name] = {"parameters": {}, "members": []}
        else:
            members = [member for member in vars(value) if not member.startswith("_")]
            offered[name] = {"parameters": parameters(value), "members": sorted(members)}
    return offered


def commands(group=app, prefix=""):
    offered = {}
    for name in sorted(name for name in group if not name.startswith("-")):
        if not group[name].default_command:
            offered |= commands(group[name], f"{name} ")
            continue
        arguments = group[name].assemble_argument_collection()
        offered[prefix + name] = {
            flag: "switch" if argument.is_flag() else "value"
            for argument in arguments
            for flag in argument.names
            if flag.startswith("--")
        }
    return offered


def datasets():
    offered = {}
    for name in builders.__all__:
        builder = getattr(builders, name)
        fields = {f"steps/{key}": field for key, field in builder.SCHEMA.steps.items()} | dict(builder.SCHEMA.episode)
        offered[name] = {
            "name": builder.name,
            "version": str(builder.VERSION),
            "configs": list(builder.builder_configs),
            "features": {key: f"{field} {field.encoding}".strip() for key, field in sorted(fields.items())},
        }
    return offered


@every_release
def test_functions_and_classes_take_what_they_took(released):
    for name, before in released["names"].items():
        now = names()[name]
        for key, parameter in before["parameters"].items():
            assert now["parameters"][key]["place"] == parameter["place"], (name, key)
            assert parameter["default"] in ("required", now["parameters"][key]["default"]), (name, key)
        added = now["parameters"].keys() - before["parameters"].keys()
        assert not [key for key in added if now["parameters"][key]["default"] == "required"], name
        assert set(before["members"]) <= set(now["members"]), name


@every_release
def test_commands_take_the_flags_that_they_took(released):
    now = commands()
    for command, flags in released["commands"].items():
        assert {flag: now[command].get(flag) for flag in flags} == flags, command


@every_release
def test_builders_keep_their_names_versions_and_features(released):
    assert {name: datasets()[name] for name in released["datasets"]} == released["datasets"]


if __name__ == "__main__":
    with (STORED / f"interface_{sys.argv[1]}.json").open("x") as file:
        json.dump({"names": names(), "commands": commands(), "datasets": datasets()}, file, indent=1)
        file.write("\n")
