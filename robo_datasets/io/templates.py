"""Generated Python files. Users' text gets into them only as literals."""

import pprint
from importlib import resources
from string import Template


def render(package: str | None, name: str, /, **values: object) -> str:
    """Fills in the file `NAME.py.template` of that package."""
    assert package
    template = resources.files(package).joinpath(f"{name}.py.template").read_text("utf-8")
    literals = {key: pprint.pformat(value, width=116, sort_dicts=False, compact=True) for key, value in values.items()}
    return Template(template).substitute(literals)
