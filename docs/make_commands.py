"""Writes the reference of the commands from their help: python -m docs.make_commands"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cyclopts import App

from robo_datasets.cli import app

PAGE = Path(__file__).parent / "reference/commands.md"
_OPENING = """\
# Commands and flags

This page is made from the commands' `--help`. Each command's section has the flags that are its own, and
[the last sections](#shared-flags) have those that several commands take. In a [pipeline file](pipelines.md) and in
[Python](python.md), a flag has `_` for `-`.
"""


class Flag(NamedTuple):
    group: str
    usage: str
    meaning: str


def _commands() -> Iterator[tuple[str, App]]:
    for name in sorted(name for name in app if not name.startswith("-")):
        if name == "export":
            formats = (one for one in app[name] if not one.startswith("-"))
            yield from ((f"export {one}", app[name][one]) for one in sorted(formats))
        else:
            yield name, app[name]


def _flags_of(command: App) -> Iterator[Flag]:
    for argument in command.assemble_argument_collection(parse_docstring=True):
        if not argument.show or argument.children:
            continue
        parameter, choices, default = argument.parameter, argument.get_choices(), argument.field_info.default
        value = "|".join(choices) if choices else parameter.metavar or ("" if argument.is_flag() else "N")
        usage = f"{argument.name} {value}".strip() if argument.name.startswith("-") else argument.name
        has_default = default and default is not argument.field_info.empty
        (group,) = parameter.group
        yield Flag(
            group.name, usage, f"{parameter.help} The default is `{default}`." if has_default else parameter.help
        )


def _table(flags: list[Flag]) -> str:
    usages = (flag.usage.replace("|", r"\|") for flag in flags)
    rows = [f"| `{usage}` | {_with_code(flag.meaning)} |" for usage, flag in zip(usages, flags, strict=True)]
    return "\n".join(["| Argument | Meaning |", "|---|---|", *rows]) + "\n"


def _with_code(text: str) -> str:
    return re.sub(r"(?<![`\w-])--[a-z][a-z-]*[a-z]|\{.*\}", r"`\g<0>`", text)


def _listed(commands: list[str]) -> str:
    *others, last = (f"`{name}`" for name in commands)
    return f"{', '.join(others)} and {last}"


def page() -> str:
    commands = dict(_commands())
    flags = {name: list(_flags_of(command)) for name, command in commands.items()}
    # `verify` takes the flags of exports again, for one that has lost its record of them.
    flags["verify"] = [flag for flag in flags["verify"] if ".robo_datasets" not in flag.group]
    takers: dict[Flag, list[str]] = {}
    for name, own in flags.items():
        for flag in own:
            takers.setdefault(flag, []).append(name)
    is_shared = {flag: len(names) > 1 and flag.usage.startswith("-") for flag, names in takers.items()}

    sections = [_OPENING]
    for name, command in commands.items():
        examples = "\n".join(line.strip() for line in command.help_prologue.splitlines()[1:])
        own = _table([flag for flag in flags[name] if not is_shared[flag]])
        sections.append(f"## {name}\n\n{command.help.splitlines()[0]}\n\n```bash\n{examples}\n```\n\n{own}")
    sections.append("If `OUT/.robo_datasets` is gone, also give `verify` the flags that OUT was made with.\n")
    sections.append("## Shared flags\n")
    for group in dict.fromkeys(flag.group for flag in takers if is_shared[flag]):
        sections.append(f"### {group}\n")
        shared = [flag for flag in takers if is_shared[flag] and flag.group == group]
        for names in dict.fromkeys(tuple(takers[flag]) for flag in shared):
            table = _table([flag for flag in shared if tuple(takers[flag]) == names])
            sections.append(f"These are for {_listed(list(names))}.\n\n{table}")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
