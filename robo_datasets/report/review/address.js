// The address keeps the episode and the step, for a reload and for a link.
"use strict";

// Browsers ignore a page that rewrites its address many times a second.
const ADDRESS_MILLISECONDS = 150;

/** The address has the episode's name, since a later review may give the episode another number. */
function addressOf(row, step = null) {
  return `#${new URLSearchParams(step === null ? { episode: row.name } : { episode: row.name, step })}`;
}

class Address {
  #table;
  #player;
  #timer = null;

  constructor(table, player) {
    this.#table = table;
    this.#player = player;
    player.onFrame(() => this.note());
    // By the time the event arrives, the timer of `note` may have put the old episode back into `location`.
    addEventListener("hashchange", (event) => this.follow(new URL(event.newURL).hash));
  }

  /** A number serves for the episode too. */
  follow(hash = location.hash) {
    const wanted = new URLSearchParams(hash.slice(1));
    const [name, step] = [wanted.get("episode"), wanted.get("step")];
    const row = review.rows.find((one) => one.name === name) ?? review.rows.find((one) => String(one.number) === name);
    if (!row) return name && showStatus(`This review has no episode ${name}.`);
    this.#table.reveal(row);
    if (/^\d+$/.test(step)) this.#player.seekStep(Number(step));
  }

  note() {
    this.#timer ??= setTimeout(() => {
      this.#timer = null;
      const row = this.#table.chosen;
      if (row) history.replaceState(null, "", addressOf(row, this.#player.step));
    }, ADDRESS_MILLISECONDS);
  }
}
