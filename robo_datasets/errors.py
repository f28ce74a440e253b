"""The three ways in which work stops."""


class ConversionError(Exception):
    """The job cannot run. Whatever the output folder held before is unchanged."""


class BadEpisode(Exception):
    """One episode cannot be converted. The job names its file and goes on."""


class Filtered(Exception):
    """A rule leaves one episode out. The message is the reason that the summary counts."""


def missing_extra(what: str, extra: str) -> ConversionError:
    return ConversionError(
        f"{what} needs the `{extra}` extra. In a clone of robo_datasets, run: pip install '.[{extra}]'"
    )
