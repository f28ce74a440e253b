"""Uploads a finished dataset to the Hugging Face Hub."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from robo_datasets.core.info import Info
from robo_datasets.core.source import Entry
from robo_datasets.errors import ConversionError, missing_extra
from robo_datasets.exporter.lerobot.card import dataset_card, updated_card
from robo_datasets.io.lerobot import FACTS_FILE, INFO_FILE
from robo_datasets.io.storage.hub import retried, status_of
from robo_datasets.io.storage.paired import IN_VAL, val_folder_of
from robo_datasets.io.storage.paths import AnyPath, users_cache
from robo_datasets.jobs.state import State
from robo_datasets.jobs.summary import Console, size_text
from robo_datasets.options import HubOptions, LeRobotOptions

T = TypeVar("T")

# The Hub takes 128 commits an hour, and ends one that takes it too long. These are the bounds of its own client.
_MOST_IN_A_COMMIT, _FEWEST_IN_A_COMMIT = 1000, 20
_MOST_FILES, _FREE_PRIVATE_BYTES = 100_000, 100 * 10**9
# The names that we write in each format version, beside meta/info.json and meta/stats.json.
_OUR_NAMES = {
    "v3.0": re.compile(r"(data|videos/[^/]+|meta/episodes)/chunk-\d+/file-\d+\.(parquet|mp4)|meta/tasks\.parquet"),
    "v2.1": re.compile(
        r"(data/chunk-\d+|videos/chunk-\d+/[^/]+)/episode_\d+\.(parquet|mp4)|meta/(tasks|episodes|episodes_stats)\.jsonl"
    ),
}


def lerobot_home() -> Path:
    """Where lerobot looks for a dataset by its repo id."""
    hub_home = Path(os.environ.get("HF_HOME") or users_cache() / "huggingface")
    return Path(os.environ.get("HF_LEROBOT_HOME") or hub_home / "lerobot").expanduser()


def stale_files(on_hub: list[str], files: list[str]) -> list[str]:
    """The files that an earlier upload of ours left. Metadata comes first, since the data files tell its version."""
    data = [path for path in on_hub if path.startswith(("data/", "videos/"))]
    earlier = [names for names in _OUR_NAMES.values() if any(map(names.fullmatch, data))]
    stale = {path for path in on_hub for names in earlier if names.fullmatch(path)} - set(files)
    return sorted(stale, key=lambda path: (not path.startswith("meta/"), path))


class Upload:
    """Checks, when made, that the upload can succeed."""

    def __init__(self, options: HubOptions, folder: AnyPath, console: Console) -> None:
        if not isinstance(folder, Path):
            raise ConversionError(f"--push-to-hub uploads from a disk, and {folder} is in a bucket")
        self._folder, self._console = folder, console
        try:
            import huggingface_hub
        except ImportError:
            raise missing_extra("--push-to-hub", "hub") from None
        assert options.repo_id
        self._options = options
        self._api = huggingface_hub.HfApi()
        self._repo: dict[str, Any] = {"repo_id": options.repo_id, "repo_type": "dataset"}
        if not huggingface_hub.get_token():
            raise ConversionError("--push-to-hub needs a token: run `hf auth login`, or set HF_TOKEN")
        with self._explained("Nothing was converted; check the token and the name"):
            self._check_account(options.repo_id.partition("/")[0])
            self._check_repository()
            self._check_license()

    @contextmanager
    def _explained(self, way_out: str) -> Iterator[None]:
        try:
            yield
        except ConversionError:
            raise
        except Exception as error:  # the client raises those of its HTTP library, and RuntimeError too
            cause = " ".join(str(error).split())
            raise ConversionError(f"cannot upload to {self._options.repo_id}: {cause}. {way_out}") from error

    def _ask(self, request: Callable[[], T]) -> T:
        return retried(request, self._console.note)

    def _check_account(self, owner: str) -> None:
        account = self._ask(self._api.whoami)
        owners = [account["name"], *(org["name"] for org in account.get("orgs", ()) if org.get("roleInOrg") != "read")]
        if owner.lower() not in map(str.lower, owners):
            raise ConversionError(f"this token cannot write to {owner}; it can write to {', '.join(owners)}")
        if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
            raise ConversionError("this token can only read; --push-to-hub needs one that can write")
        if scopes := account.get("auth", {}).get("accessToken", {}).get("fineGrained"):
            writable = [
                one["entity"].get("name", "") for one in scopes.get("scoped", ()) if "repo.write" in one["permissions"]
            ]
            if not {owner.lower(), str(self._options.repo_id).lower()} & set(map(str.lower, writable)):
                raise ConversionError(
                    f"this fine-grained token has no write access to the repositories of {owner}; "
                    "give it that in the Hub's settings, under Access Tokens"
                )

    def _check_repository(self) -> None:
        from huggingface_hub.errors import RepositoryNotFoundError

        try:
            is_private = self._ask(lambda: self._api.repo_info(**self._repo)).private
        except RepositoryNotFoundError:
            return
        if not (is_private or self._options.public):
            raise ConversionError(f"{self._options.repo_id} exists and is public; pass --public, or use another name")
        try:
            self._ask(lambda: self._api.auth_check(**self._repo, write=True))
        except Exception as error:
            if status_of(error) in (401, 403):  # any other answer says nothing of the token
                raise ConversionError(f"this token can read {self._options.repo_id}, but not write to it") from None

    def _check_license(self) -> None:
        """The Hub refuses a card with a name that it does not know, and that is the last file to go."""
        from huggingface_hub import DatasetCard

        if name := self._options.license:
            card = DatasetCard(f"---\nlicense: {json.dumps(name)}\n---\n")
            try:
                self._ask(lambda: card.validate("dataset"))
            except ValueError as error:
                raise ConversionError(
                    f"the Hub knows no --license {name}; its names are such as mit, apache-2.0 and cc-by-4.0. "
                    f"It says: {' '.join(str(error).split()):.300}"
                ) from None

    def foresee(self, options: LeRobotOptions, info: Info, entries: Sequence[Entry]) -> Iterator[str]:
        videos = 0 if options.images else sum(one.is_camera for one in (info.fields or {}).values())
        if options.format_version == "v2.1" and (files := len(entries) * (1 + videos)) > _MOST_FILES:
            yield f"v2.1 makes about {files:,} files, and the Hub advises at most {_MOST_FILES:,}; v3.0 makes far fewer"
        if not self._options.public and (size := sum(entry.size for entry in entries)) > _FREE_PRIVATE_BYTES:
            yield (
                f"the input has about {size_text(size)}, and a free account may keep {size_text(_FREE_PRIVATE_BYTES)} "
                "in private; `inspect` estimates the result's size, and --public has no such limit"
            )

    def _card_on_hub(self) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            file = self._api.hf_hub_download(**self._repo, filename="README.md", cache_dir=scratch)
            return Path(str(file)).read_bytes().decode()

    def send(self, *, is_open_x: bool) -> None:
        """Files that the Hub has already are not sent again. Readers follow the tag, which moves last."""
        from huggingface_hub import CommitOperationAdd
        from huggingface_hub.errors import RevisionNotFoundError

        folder, console, ask = self._folder, self._console, self._ask
        state = State(folder.resolve())
        state.refresh()
        assert state.published
        own = (path for path in state.published.files if not path.startswith(IN_VAL))
        files = sorted(own, key=lambda path: (path.startswith("meta/"), path))
        info = json.loads((folder / INFO_FILE).read_bytes())
        record = json.loads((folder / FACTS_FILE).read_bytes()) if FACTS_FILE in files else {}
        with self._explained(f"The dataset is complete in {folder}, and the same command resumes the upload"):
            ask(lambda: self._api.create_repo(**self._repo, private=not self._options.public, exist_ok=True))
            on_hub = ask(lambda: self._api.list_repo_files(**self._repo))
            if "README.md" in on_hub:
                card, has_license = updated_card(ask(self._card_on_hub), info, record, self._options.license)
            else:
                card = dataset_card(info, record, self._options.license, is_open_x=is_open_x)
                has_license = bool(self._options.license)
            self._commit_all([*files, *stale_files(on_hub, files)], set(files))
            readme = [CommitOperationAdd("README.md", card.encode())]
            ask(lambda: self._api.create_commit(**self._repo, operations=readme, commit_message="Update the card"))
            with suppress(RevisionNotFoundError):
                ask(lambda: self._api.delete_tag(**self._repo, tag=info["codebase_version"]))
            ask(lambda: self._api.create_tag(**self._repo, tag=info["codebase_version"], exist_ok=True))
            if self._options.public and ask(lambda: self._api.repo_info(**self._repo)).private:
                ask(lambda: self._api.update_repo_settings(**self._repo, private=False))
        console.note(f"Uploaded to {self._options.repo_id} ({'public' if self._options.public else 'private'})")
        if state.has_val_files:
            console.note(f"  The validation episodes stay in {val_folder_of(folder)}")
        if not has_license:
            console.note("  Its card states no licence; --license sets one")

    def _commit_all(self, paths: list[str], ours: set[str]) -> None:
        """Uploads the paths that are in `ours`, and deletes the others from the Hub.

        `upload_folder` is not used, because without Xet it makes a single commit and never retries it.
        """
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        size, waiting, is_in_doubt = _MOST_IN_A_COMMIT, list[Any](), False

        def commit() -> int:
            nonlocal size, is_in_doubt
            operations = batch = waiting[:size]
            if is_in_doubt and any(one.path_in_repo not in ours for one in batch):
                # A commit that seemed to fail may have been made, and the Hub refuses to delete a file twice.
                possible = ours.union(self._api.list_repo_files(**self._repo))
                operations = [one for one in batch if one.path_in_repo in possible]
            try:
                if operations:
                    self._api.create_commit(**self._repo, operations=operations, commit_message="Upload dataset files")
            except Exception as error:
                if status_of(error) != 429:  # it may have been too large to finish in time
                    size, is_in_doubt = max(_FEWEST_IN_A_COMMIT, len(batch) // 2), True
                raise
            size = min(_MOST_IN_A_COMMIT, size + size // 4)
            return len(batch)

        with self._console.progress("Uploading", len(paths), "files") as advance:
            rest = iter(paths)
            while True:
                for path in islice(rest, max(0, size - len(waiting))):
                    waiting.append(
                        CommitOperationAdd(path, self._folder / path) if path in ours else CommitOperationDelete(path)
                    )
                if not waiting:
                    return
                done = self._ask(commit)
                del waiting[:done]
                advance(done)
