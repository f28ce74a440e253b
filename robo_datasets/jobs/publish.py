"""How a new result replaces the old.

Publishing only moves files between `staged/` and their paths, so it can be killed anywhere and done again.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

from robo_datasets.errors import ConversionError
from robo_datasets.io.storage.paths import for_each
from robo_datasets.jobs.manifest import Manifest, Seal
from robo_datasets.jobs.others_edits import seal_of
from robo_datasets.jobs.staging import ASIDE, CONDITIONS, RECEIPTS, STAGED, aside, receipt_name, save, staged
from robo_datasets.jobs.state import MANIFEST, PACK, Store


def is_current(store: Store, result: str) -> bool:
    old = store.published
    return old is not None and old.result == result and all(map(store.is_intact, old.files))


def publish(store: Store, job: Manifest, marker: str | None, data: Collection[str], kept: Collection[str]) -> None:
    """The marker, which says that a dataset is complete, goes first and comes back last.

    `data` has the paths that are to be sealed, and `kept` the keys of the files that are set aside.
    """
    folder, before = store.folder, store.published
    old = before.files if before else {}
    for path in sorted(job.files.keys() - old.keys()):
        if folder.size(path) is not None:
            raise ConversionError(f"{store.out / path} is in the way, and we did not write it; move it, and rerun")
    markers = {marker} if marker else set()
    in_place = {path for path, file in old.items() if store.find(*file) == path}
    stays = {path for path in in_place if job.files.get(path) == old[path]} - markers
    wanted = {*kept, *(key for key, _ in job.files.values())}

    def retire(path: str) -> None:
        key, size = old[path]
        if key in wanted and path in in_place and folder.size(staged(key)) != size:
            folder.move(path, staged(key))
        elif path in markers or path not in job.files:  # any other is replaced in one step, so that readers find it
            folder.remove(path)
        folder.prune(path)

    def stage(path: str) -> None:
        key, size = job.files[path]
        if folder.size(staged(key)) != size:
            folder.move(aside(key), staged(key))

    def seal(path: str) -> Seal:
        key, size = job.files[path]
        if before and path in stays and before.seals[path].checksum is not None:
            return before.seals[path]
        return seal_of(store, path if path in stays else staged(key), size)

    def place(path: str) -> None:
        folder.move(staged(job.files[path][0]), path)

    def each(action: Callable[[str], None], paths: Collection[str]) -> None:
        list(for_each(store.out, action, sorted(paths)))

    each(retire, markers & old.keys())
    each(retire, old.keys() - stays - markers)
    each(stage, job.files.keys() - stays)
    seals = dict(zip(data, for_each(store.out, seal, data), strict=True))
    save(folder, MANIFEST, replace(job, seals=seals, result=None).to_json())
    each(place, job.files.keys() - stays - markers)
    each(place, markers)
    folder.refresh()
    seals = {path: Seal(one.checksum, folder.version(path)) for path, one in seals.items()}
    store.published = replace(job, seals=seals, unreported=())
    save(folder, MANIFEST, store.published.to_json())


def tidy(store: Store, receipts: Collection[str], kept: Collection[str]) -> None:
    """Keeps only these receipts and conditions, the published files, and those set aside, whose keys are `kept`."""
    assert store.published
    folder = store.folder
    keep = {*receipts, *(PACK + key for key in kept), *(PACK + key for key, _ in store.published.files.values())}
    list(for_each(store.out, lambda key: folder.move(staged(key), aside(key)), set(kept) & set(folder.names(STAGED))))
    spent = [receipt_name(name) for name in folder.names(RECEIPTS) if name not in keep]
    spent += [f"{CONDITIONS}/{name}" for name in folder.names(CONDITIONS) if name not in keep]
    spent += [aside(name) for name in folder.names(ASIDE) if name not in kept]
    list(for_each(store.out, folder.remove, spent + [staged(name) for name in folder.names(STAGED)]))
    folder.prune(aside("any"))
