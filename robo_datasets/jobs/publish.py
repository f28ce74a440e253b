"""How a new result replaces the old.

Publishing only moves files between `staged/` and their paths, so it can be killed anywhere and done again.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

from robo_datasets.errors import ConversionError
from robo_datasets.jobs.manifest import Manifest
from robo_datasets.jobs.staging import RECEIPTS, STAGED, receipt_name, save, staged
from robo_datasets.jobs.store import MANIFEST, PACK, Store
from robo_datasets.storage.paths import for_each


def is_current(store: Store, result: str) -> bool:
    old = store.published
    if old is None or old.result != result:
        return False
    return all(store.folder.size(path) == size for path, (_, size) in old.files.items())


def publish(store: Store, job: Manifest, marker: str | None) -> None:
    """The marker, which says that a dataset is complete, goes first and comes back last."""
    folder, old = store.folder, store.published.files if store.published else {}
    for path in sorted(job.files.keys() - old.keys()):
        if folder.size(path) is not None:
            raise ConversionError(f"{store.out / path} is in the way, and we did not write it; move it, and rerun")
    stays = {path for path, file in old.items() if job.files.get(path) == file and folder.size(path) == file[1]} - {
        marker
    }
    wanted = {key for key, _ in job.files.values()}

    def retire(path: str) -> None:
        key, size = old[path]
        if key in wanted and folder.size(path) == size and folder.size(staged(key)) != size:
            folder.move(path, staged(key))
        else:
            folder.remove(path)
        folder.prune(path)

    def place(path: str) -> None:
        folder.move(staged(job.files[path][0]), path)

    def each(action: Callable[[str], None], paths: Collection[str]) -> None:
        list(for_each(store.out, action, sorted(paths)))

    markers = {marker} if marker else set()
    each(retire, markers & old.keys())
    each(retire, old.keys() - stays - markers)
    save(folder, MANIFEST, replace(job, result=None).to_json())
    each(place, job.files.keys() - stays - markers)
    each(place, markers)
    save(folder, MANIFEST, job.to_json())
    store.published = job


def tidy(store: Store, receipts: Collection[str]) -> None:
    """Keeps only the receipts that the published result rests on."""
    assert store.published
    keep = {*receipts, *(PACK + key for key, _ in store.published.files.values())}
    spent = [receipt_name(name) for name in store.folder.names(RECEIPTS) if name not in keep]
    list(for_each(store.out, store.folder.remove, spent + [staged(name) for name in store.folder.names(STAGED)]))
