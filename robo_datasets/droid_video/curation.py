"""Which DROID episodes are fit to train on."""

from robo_datasets.episode import Episode
from robo_datasets.errors import Filtered
from robo_datasets.options import InputOptions
from robo_datasets.rules import in_folder, require_language


def require_captioned_success(episode: Episode, options: InputOptions) -> None:
    # A whole folder name: "unsuccessful_runs/…/failure/…" is no success.
    if not options.keep_failures and not in_folder(episode, "success"):
        raise Filtered("not a success")
    if not options.keep_unlabelled:
        require_language(episode)
