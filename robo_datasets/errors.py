"""The ways in which work stops."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

# A password may hold slashes and further @. Digits before a slash are a port.
_PASSWORD = r"(?<=://)[^/@:\s]*:(?!\d+/)\S*(?=@)"
_TOKEN_AS_USER = r"(?:(?<=https://)|(?<=http://)|(?<=hf://))[^/@\s]+(?=@)"
_SECRET_PARAMETER = r"([?&][\w.-]*(?:token|sig|key|secret|credential|password|auth)[\w.-]*=)[^&\s'\"]+"


def without_credentials(text: str) -> str:
    """The text with asterisks for the passwords and tokens in its URLs, since messages end up in logs."""
    if "://" not in text:
        return text
    text = re.sub(f"{_PASSWORD}|{_TOKEN_AS_USER}", "***", text)
    return re.sub(_SECRET_PARAMETER, r"\1***", text, flags=re.IGNORECASE)


class ConversionError(Exception):
    """The job cannot run. Whatever the output folder held before is unchanged."""

    def __init__(self, *causes: object) -> None:
        super().__init__(*(without_credentials(str(cause)) for cause in causes))


class SeveralCauses(ConversionError):
    """A refusal with several causes, each of which the command prints on a line of its own."""

    def __str__(self) -> str:
        return "\n".join(self.args)


class BadEpisode(Exception):
    """One episode cannot be converted. A reader raises it with the cause; the job names the file and goes on."""


class UnlikeMost(BadEpisode):
    """Nothing is wrong with the episode, but that it does not fit the others of its dataset."""


class Filtered(Exception):
    """A rule leaves one episode out. The message is the reason that the summary counts."""


def warn_user(text: str) -> None:
    """A Python warning that points at the user's own line, however deep in the package it arises."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("robo_datasets.", "functools")):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)


def missing_extra(what: str, extra: str) -> ConversionError:
    return ConversionError(
        f"{what} needs the `{extra}` extra. In a clone of robo_datasets, run: pip install '.[{extra}]'"
    )


def require_tensorflow(what: str) -> None:
    if not find_spec("tensorflow"):
        raise ConversionError(
            f"{what} needs TensorFlow, which the light install leaves out. "
            "In a clone of robo_datasets, run: pip install ."
        )


@contextmanager
def explaining_os_errors(way_out: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise ConversionError(f"{place}{error.strerror or error}{way_out and '. '}{way_out}") from error
