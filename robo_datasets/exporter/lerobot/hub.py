"""Uploads a finished dataset to the Hugging Face Hub."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from robo_datasets.errors import ConversionError, missing_extra
from robo_datasets.io.storage.paths import AnyPath
from robo_datasets.jobs.state import State
from robo_datasets.jobs.summary import Console
from robo_datasets.options import HubOptions

_FILES_PER_COMMIT = 100  # as the Hub advises
# The names that we write in each format version, beside meta/info.json and meta/stats.json.
_OUR_NAMES = {
    "v3.0": re.compile(r"(data|videos/[^/]+|meta/episodes)/chunk-\d+/file-\d+\.(parquet|mp4)|meta/tasks\.parquet"),
    "v2.1": re.compile(
        r"(data/chunk-\d+|videos/chunk-\d+/[^/]+)/episode_\d+\.(parquet|mp4)|meta/(tasks|episodes|episodes_stats)\.jsonl"
    ),
}
_VERSION_LINE = re.compile(r"A LeRobot v[0-9.]+ dataset, converted with robo_datasets\.")
_INFO_BLOCK = re.compile(r"\[meta/info\.json\]\(meta/info\.json\):\s*```json\r?\n.*?```", re.DOTALL)


def lerobot_home() -> Path:
    """Where lerobot looks for a dataset by its repo id."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    hub_home = Path(os.environ.get("HF_HOME") or cache / "huggingface")
    return Path(os.environ.get("HF_LEROBOT_HOME") or hub_home / "lerobot").expanduser()


def _version_line(info: dict[str, Any]) -> str:
    return f"A LeRobot {info['codebase_version']} dataset, converted with robo_datasets."


def _info_block(info: dict[str, Any]) -> str:
    # Escaped backticks and brackets cannot end the block or open a tag.
    quoted = json.dumps(info, indent=4).replace("`", "\\u0060").replace("<", "\\u003c")
    return f"[meta/info.json](meta/info.json):\n\n```json\n{quoted}\n```"


def dataset_card(info: dict[str, Any], license_name: str | None, *, is_open_x: bool) -> str:
    front = {"license": license_name} if license_name else {}
    matter: dict[str, Any] = front | {
        "task_categories": ["robotics"],
        "tags": ["LeRobot", "openx"] if is_open_x else ["LeRobot"],
        "configs": [{"config_name": "default", "data_files": "data/*/*.parquet"}],
    }
    lines = ["---", *(f"{key}: {json.dumps(value)}" for key, value in matter.items()), "---"]  # JSON is valid YAML
    return "\n".join([*lines, "", _version_line(info), "", _info_block(info), ""])


def updated_card(card: str, info: dict[str, Any], license_name: str | None) -> tuple[str, bool]:
    """The owner's card, with only our own two passages renewed, and whether it states a licence."""
    from huggingface_hub import DatasetCard

    card = _VERSION_LINE.sub(lambda _: _version_line(info), card)
    card = _INFO_BLOCK.sub(lambda _: _info_block(info), card)
    parsed = DatasetCard(card, ignore_metadata_errors=True)
    if license_name and parsed.data.get("license") != license_name:
        parsed.data["license"] = license_name
        card = str(parsed)
    return card, bool(parsed.data.get("license"))


def stale_files(on_hub: list[str], files: list[str]) -> list[str]:
    """Those that an earlier upload of ours left. Metadata first: the data files tell which version that was."""
    data = [path for path in on_hub if path.startswith(("data/", "videos/"))]
    earlier = [names for names in _OUR_NAMES.values() if any(map(names.fullmatch, data))]
    stale = {path for path in on_hub for names in earlier if names.fullmatch(path)} - set(files)
    return sorted(stale, key=lambda path: (not path.startswith("meta/"), path))


class Upload:
    """Checks, when made, that the upload can succeed."""

    def __init__(self, options: HubOptions, folder: AnyPath) -> None:
        if not isinstance(folder, Path):
            raise ConversionError(f"--push-to-hub uploads from a disk, and {folder} is in a bucket")
        self._folder = folder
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
            self._check_visibility()

    @contextmanager
    def _explained(self, way_out: str) -> Iterator[None]:
        try:
            yield
        except ConversionError:
            raise
        except Exception as error:  # the client raises those of its HTTP library, and RuntimeError too
            cause = " ".join(str(error).split())
            raise ConversionError(f"cannot upload to {self._options.repo_id}: {cause}. {way_out}") from error

    def _check_account(self, owner: str) -> None:
        account = self._api.whoami()
        owners = [account["name"], *(org["name"] for org in account.get("orgs", ()) if org.get("roleInOrg") != "read")]
        if owner.lower() not in map(str.lower, owners):
            raise ConversionError(f"this token cannot write to {owner}; it can write to {', '.join(owners)}")
        if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
            raise ConversionError("this token can only read; --push-to-hub needs one that can write")

    def _check_visibility(self) -> None:
        from huggingface_hub.errors import RepositoryNotFoundError

        with suppress(RepositoryNotFoundError):
            if not (self._api.repo_info(**self._repo).private or self._options.public):
                raise ConversionError(
                    f"{self._options.repo_id} exists and is public; pass --public, or use another name"
                )

    def _card_on_hub(self) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            file = self._api.hf_hub_download(**self._repo, filename="README.md", cache_dir=scratch)
            return Path(str(file)).read_bytes().decode()

    def send(self, console: Console, *, is_open_x: bool) -> None:
        """Files that the Hub has already are not sent again. Readers follow the tag, which moves last."""
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete
        from huggingface_hub.errors import RevisionNotFoundError

        folder = self._folder
        state = State(folder)
        state.refresh()
        assert state.published
        files = sorted(state.published.files, key=lambda path: (path.startswith("meta/"), path))
        info = json.loads((folder / "meta/info.json").read_bytes())
        with self._explained(f"The dataset is whole in {folder}, and the same command resumes the upload"):
            self._api.create_repo(**self._repo, private=not self._options.public, exist_ok=True)
            on_hub = self._api.list_repo_files(**self._repo)
            if "README.md" in on_hub:
                card, has_license = updated_card(self._card_on_hub(), info, self._options.license)
            else:
                card = dataset_card(info, self._options.license, is_open_x=is_open_x)
                has_license = bool(self._options.license)
            operations: list[Any] = [*files, *stale_files(on_hub, files)]
            with console.progress("Uploading", len(operations), "files") as advance:
                for start in range(0, len(operations), _FILES_PER_COMMIT):
                    batch = [
                        CommitOperationAdd(path, folder / path)
                        if path in state.published.files
                        else CommitOperationDelete(path)
                        for path in operations[start : start + _FILES_PER_COMMIT]
                    ]
                    self._api.create_commit(**self._repo, operations=batch, commit_message="Upload dataset files")
                    advance(len(batch))
            readme = [CommitOperationAdd("README.md", card.encode())]
            self._api.create_commit(**self._repo, operations=readme, commit_message="Update the dataset card")
            with suppress(RevisionNotFoundError):
                self._api.delete_tag(**self._repo, tag=info["codebase_version"])
            self._api.create_tag(**self._repo, tag=info["codebase_version"])
            if self._options.public and self._api.repo_info(**self._repo).private:
                self._api.update_repo_settings(**self._repo, private=False)
        console.note(f"Uploaded to {self._options.repo_id} ({'public' if self._options.public else 'private'})")
        if not has_license:
            console.note("  Its card states no licence; --license sets one")
