// What the browser keeps. All pages that it opens from folders may share one storage, whatever they review.
"use strict";

const STORAGE_PREFIX = "robo-datasets review 2 ";
const ENTRY = "record ";

/** A short stand-in for a text (FNV-1a). It only tells texts apart. */
function digestOf(text) {
  let [first, second] = [0x811c9dc5, 0x9e3779b9];
  for (let place = 0; place < text.length; place++) {
    first = Math.imul(first ^ text.charCodeAt(place), 0x01000193);
    second = Math.imul(second ^ text.charCodeAt(place) ^ (second >>> 15), 0x5bd1e995);
  }
  return [first, second].map((half) => (half >>> 0).toString(36)).join("-");
}

/**
 * An entry is a `record` with its `key`; with `filed`, what it had decided when it was last saved or loaded; and with
 * the `input` and the `reviews` in which it was met. Each is stored alone, so that two tabs overwrite nothing.
 */
class Store {
  entries = new Map();
  /** Whether the browser has taken every change. */
  isKept = true;
  // An input that only Python holds has no place, so its page stands for it.
  #inputs = review.inputs.map(({ key }) => key ?? location.pathname);
  #review = digestOf(JSON.stringify([location.pathname, this.#inputs]));
  #related = null;
  #made = 0;

  constructor() {
    this.#loadEntries();
  }

  /** Calls it once for each burst of changes by another tab. */
  onChangeElsewhere(listener) {
    let timer;
    addEventListener("storage", ({ key, newValue }) => {
      if (!key?.startsWith(STORAGE_PREFIX)) return;
      const name = key.slice(STORAGE_PREFIX.length);
      if (name.startsWith(ENTRY)) this.#take(name, newValue);
      this.#related = null;
      clearTimeout(timer);
      timer = setTimeout(listener);
    });
  }

  /** A new key sorts after the earlier ones. */
  newEntry(record) {
    const counts = [Date.now(), this.#made++].map((count) => count.toString(36).padStart(9, "0"));
    return { key: `${ENTRY}${counts.join("")}${Math.random().toString(36).slice(2, 8)}`, record, reviews: [] };
  }

  /** `input` is the place of its recording's among this review's inputs, if the recording is here. */
  put(entry, input) {
    const reviews = [...new Set([...entry.reviews, this.#review])];
    const { key, ...stored } = { ...entry, reviews, input: this.#inputs[input] ?? entry.input };
    if (areEqual(this.entries.get(key), { key, ...stored })) return;
    if (!this.#relatedReviews.has(this.#review)) {
      this.#related.add(this.#review);
      this.write("reviews", { ...this.read("reviews"), [this.#review]: { page: location.pathname, inputs: this.#inputs } });
    }
    this.entries.set(key, { key, ...stored });
    this.write(key, stored);
  }

  remove(key) {
    this.entries.delete(key);
    this.#withStorage(() => localStorage.removeItem(STORAGE_PREFIX + key));
  }

  /** Whether it belongs in this review's file although its recording is not here. */
  isRelated(entry) {
    return this.#inputs.includes(entry.input) || entry.reviews.some((key) => this.#relatedReviews.has(key));
  }

  read(name, prefix = STORAGE_PREFIX) {
    return Store.#parsed(this.#withStorage(() => localStorage.getItem(prefix + name)));
  }

  write(name, value) {
    this.#withStorage(() => localStorage.setItem(STORAGE_PREFIX + name, JSON.stringify(value)));
  }

  /**
   * The reviews of which this one has every input; and earlier states of this very page, if they share an input with it
   * or, as after a rename, a marked recording.
   */
  get #relatedReviews() {
    if (!this.#related) {
      const isHere = (input) => this.#inputs.includes(input);
      const met = [...this.entries.values()].filter((entry) => entry.reviews.includes(this.#review));
      const sharing = new Set(met.flatMap((entry) => entry.reviews));
      const related = Object.entries(this.read("reviews") ?? {}).filter(
        ([key, { page, inputs }]) => inputs.every(isHere) || (page === location.pathname && (inputs.some(isHere) || sharing.has(key))),
      );
      this.#related = new Set(related.map(([key]) => key));
    }
    return this.#related;
  }

  /** Must be called after this review has met entries for the first time. */
  reconsiderRelated() {
    if (this.isKept) this.#related = null;
  }

  #loadEntries() {
    const keys = this.#withStorage(() => Object.keys(localStorage)) ?? [];
    for (const key of keys.filter((one) => one.startsWith(STORAGE_PREFIX + ENTRY)).sort()) {
      this.#take(key.slice(STORAGE_PREFIX.length), localStorage.getItem(key));
    }
  }

  #take(key, text) {
    const stored = Store.#parsed(text);
    if (stored?.record) this.entries.set(key, { key, ...stored });
    else this.entries.delete(key);
  }

  static #parsed(text) {
    try {
      return JSON.parse(text);
    } catch {
      return null;
    }
  }

  #withStorage(use) {
    try {
      return use();
    } catch {
      if (this.isKept) {
        const text = "This browser cannot keep the page's marks, or has no more room for them. Save them before you close it.";
        showNotice("storage", text, { isWarning: true, actions: {} });
      }
      this.isKept = false;
      return null;
    }
  }
}
