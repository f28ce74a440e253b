// The cameras are tiles of one video. One is enlarged by showing only its tile.
"use strict";

class Cameras {
  #tiles = [];
  #suspects = new Set();
  #enlarged = null; // a name, so that it holds for the next episode too

  show(row, details) {
    this.#tiles = details.tiles.map(([name, top, left, height, width]) => ({ name, top, left, height, width }));
    this.#suspects = new Set(row.findings.map((finding) => finding.field));
    this.#draw();
  }

  /** Enlarges that camera, or shows all again if it is enlarged already. */
  toggle(place) {
    if (place >= this.#tiles.length) return;
    const { name } = this.#tiles[place];
    this.#enlarged = this.#enlarged === name ? null : name;
    this.#draw();
  }

  showAll() {
    this.#enlarged = null;
    this.#draw();
  }

  #draw() {
    byId("screen").hidden = this.#tiles.length === 0;
    const height = Math.max(1, ...this.#tiles.map((tile) => tile.top + tile.height));
    const width = Math.max(1, ...this.#tiles.map((tile) => tile.left + tile.width));
    const all = { top: 0, left: 0, height, width };
    const shown = this.#tiles.find((tile) => tile.name === this.#enlarged) ?? all;
    const place = (made, box) => {
      made.style.top = `${(100 * (box.top - shown.top)) / shown.height}%`;
      made.style.left = `${(100 * (box.left - shown.left)) / shown.width}%`;
      made.style.height = `${(100 * box.height) / shown.height}%`;
      made.style.width = `${(100 * box.width) / shown.width}%`;
    };
    byId("playing").classList.toggle("enlarged", shown !== all);
    byId("screen").style.setProperty("--shape", shown.width / shown.height);
    place(byId("film"), all);
    const hadFocus = [...byId("cameras").children].indexOf(document.activeElement);
    const buttons = this.#tiles.map((tile, number) => {
      const made = button("camera", element("span", "", tile.name), () => this.toggle(number));
      made.classList.toggle("lit", this.#suspects.has(tile.name));
      made.title = tile === shown ? "Show all cameras" : `Enlarge (${number + 1})`;
      made.ariaPressed = tile === shown;
      made.hidden = shown !== all && tile !== shown;
      place(made, tile);
      return made;
    });
    byId("cameras").replaceChildren(...buttons);
    buttons[hadFocus]?.focus();
  }
}
