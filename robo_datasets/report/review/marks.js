// The user's marks and corrected tasks, which the browser keeps for this input.
"use strict";

class Marks {
  #name = `robo-datasets review 1 ${review.store}`;
  #stored = {};
  #listeners = [];

  constructor() {
    this.#load();
    addEventListener("storage", () => {
      this.#load();
      this.#tell();
    });
  }

  onChange(listener) {
    this.#listeners.push(listener);
  }

  /** "keep", "drop" or "". */
  markOf(row) {
    return this.#stored[Marks.#key(row)]?.mark ?? "";
  }

  taskOf(row) {
    return this.#stored[Marks.#taskKey(row)]?.task ?? row.captions[0] ?? "";
  }

  isRenamed(row) {
    return this.taskOf(row) !== (row.captions[0] ?? "");
  }

  mark(row, mark) {
    this.#change([Marks.#key(row)], { mark });
  }

  /** A blank text takes the correction back. */
  rename(rows, text) {
    this.#change(rows.map(Marks.#taskKey), { task: text.trim() || undefined });
  }

  /** With the path, since a rebuilt dataset may give an id to another recording. */
  static #key(row) {
    return JSON.stringify([row.id, row.path]);
  }

  /** A recording is kept or dropped whole, but each part that a profile cuts from it has its own task. */
  static #taskKey(row) {
    return JSON.stringify([row.part ?? row.id, row.path]);
  }

  #change(keys, change) {
    for (const key of keys) this.#stored[key] = { ...this.#stored[key], ...change };
    this.#withStorage(() => localStorage.setItem(this.#name, JSON.stringify(this.#stored)));
    this.#tell();
  }

  #load() {
    this.#withStorage(() => (this.#stored = JSON.parse(localStorage.getItem(this.#name)) ?? {}));
  }

  #withStorage(use) {
    try {
      use();
    } catch {
      byId("no-storage").hidden = false;
    }
  }

  #tell() {
    for (const listener of this.#listeners) listener();
  }
}
