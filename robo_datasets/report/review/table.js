// The list of episodes. Only the rows in sight exist, so thousands stay quick.
"use strict";

const ROW_HEIGHT = 80;
const SPARE_ROWS = 4;
const LONGEST_WHOLE_PATH = 70;

/** Of paths too long to show whole: the folders with which all begin, since they tell no row from another. */
function commonFolder(paths) {
  if (paths.every((path) => path.length <= LONGEST_WHOLE_PATH)) return "";
  let common = paths[0].slice(0, paths[0].lastIndexOf("/") + 1);
  for (const path of paths) {
    while (!path.startsWith(common)) common = common.slice(0, common.slice(0, -1).lastIndexOf("/") + 1);
  }
  return common;
}

class Table {
  #marks;
  #filters;
  #onChoose;
  #sort = { by: "findings", sign: 1 };
  #elements = new Map();
  #commonFolder = commonFolder(review.rows.map((row) => row.title));
  /** The rows that pass the filters, in order. */
  shown = [];
  /** Always one of those, so that no key acts on a hidden row. Null if there are none. */
  chosen = null;

  constructor(marks, onChoose) {
    this.#marks = marks;
    this.#onChoose = onChoose;
    this.#filters = new Filters(marks, () => this.arrange());
    for (const head of document.querySelectorAll("[data-sort]")) head.onclick = () => this.#sortBy(head.dataset.sort);
    byId("scroller").onscroll = () => this.#draw();
    new ResizeObserver(() => this.#draw()).observe(byId("scroller"));
    // A marked row keeps its place until the next sort or filter, so that the keys walk on from it.
    marks.onChange(() => this.#drawAnew());
  }

  /** Chooses `wanted` if it passes the filters, and otherwise the first row. */
  arrange(wanted = this.chosen) {
    const { by, sign } = this.#sort;
    const keyed = review.rows.filter(this.#filters.test()).map((row) => [this.#sortKey(row, by), row]);
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = (first, second) => (typeof first === "string" ? collator.compare(first, second) : first - second);
    this.shown = keyed.sort((first, second) => sign * compare(first[0], second[0])).map(([, row]) => row);
    for (const head of document.querySelectorAll("[data-sort]")) {
      head.dataset.order = head.dataset.sort === by ? sign : "";
      head.ariaPressed = head.dataset.sort === by;
    }
    byId("shown").textContent = `${numeral(this.shown.length)} of ${counted(review.rows.length, "episode")}`;
    for (const name of ["keep", "drop", "unmark"]) byId(`${name}-all`).disabled = this.shown.length === 0;
    byId("rows").style.height = `${this.shown.length * ROW_HEIGHT}px`;
    byId("scroller").scrollTop = 0;
    this.#drawAnew();
    this.#choose(this.shown.includes(wanted) ? wanted : (this.shown[0] ?? null));
  }

  move(by) {
    this.#choose(this.shown[this.shown.indexOf(this.chosen) + by] ?? this.chosen);
  }

  /** Chooses any row, and clears the filters if they hide it. */
  reveal(row) {
    if (this.shown.includes(row)) return this.#choose(row);
    this.#filters.clear();
    this.arrange(row);
  }

  #choose(row) {
    const isOther = row !== this.chosen;
    this.chosen = row;
    const scroller = byId("scroller");
    const top = this.shown.indexOf(row) * ROW_HEIGHT;
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + ROW_HEIGHT - scroller.clientHeight));
    scroller.setAttribute("aria-activedescendant", row ? `row-${this.shown.indexOf(row)}` : "");
    this.#draw();
    if (isOther) this.#onChoose(row);
  }

  #sortBy(by) {
    this.#sort = { by, sign: this.#sort.by === by ? -this.#sort.sign : 1 };
    this.arrange(null);
  }

  #sortKey(row, by) {
    if (by === "findings") return -row.findings.length;
    if (by === "mark") return ["drop", "keep", undefined].indexOf(this.#marks.of(row).mark);
    if (by === "task") return this.#marks.taskOf(row);
    return by === "path" ? row.title : row[by];
  }

  #drawAnew() {
    this.#elements.clear();
    byId("rows").replaceChildren();
    this.#draw();
  }

  #draw() {
    const { scrollTop, clientHeight } = byId("scroller");
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const end = Math.min(this.shown.length, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
    for (const [place, made] of this.#elements) {
      if (place >= first && place < end) continue;
      made.remove();
      this.#elements.delete(place);
    }
    for (let place = end - 1; place >= first; place--) {
      if (!this.#elements.has(place)) {
        const next = this.#elements.get(place + 1) ?? null;
        this.#elements.set(place, byId("rows").insertBefore(this.#element(place), next));
      }
      this.#elements.get(place).ariaSelected = this.shown[place] === this.chosen;
    }
  }

  #element(place) {
    const row = this.shown[place];
    const { mark = "", note } = this.#marks.of(row);
    const ends = element(row.stem ? "img" : "span", "ends");
    if (row.stem) Object.assign(ends, { src: `${row.stem}.jpg`, alt: "" });
    const length = element("span", "length", row.stem ? numeral(row.length) : "no");
    const size = element("span", "size soft", element("b", "number", `#${row.number}`), element("span", "", length, " steps"));
    const tasks = this.#marks.tasksOf(row).join(" / ");
    const task = element("span", this.#marks.isRenamed(row) ? "task renamed" : "task", tasks || "—");
    const path = element("span", "path soft", row.title.slice(this.#commonFolder.length));
    const names = element("span", "names", task, path, this.#tags(row));
    names.title = [tasks, row.title, ...row.findings.map(described), note].filter(Boolean).join("\n");
    const made = element("div", "row", element("span", "look", ends, size), names, element("span", `mark ${mark}`, mark));
    Object.assign(made, { id: `row-${place}`, role: "option", ariaPosInSet: place + 1, ariaSetSize: this.shown.length });
    made.dataset.mark = mark;
    made.style.top = `${place * ROW_HEIGHT}px`;
    // Not on a click: leaving a field redraws the rows between the press and the release.
    made.onpointerdown = () => {
      document.activeElement.blur();
      this.#choose(row);
    };
    return made;
  }

  #tags(row) {
    const { ranges, note } = this.#marks.of(row);
    const kinds = [...new Set(row.findings.map((one) => one.kind))].map((kind) => element("span", "tag", kind));
    const own = [ranges && (ranges.length > 1 ? `${ranges.length} parts` : "cut"), note && "note"].filter(Boolean);
    const split = row.split === "train" ? [] : [element("span", "tag split", row.split)];
    return element("span", "tags", ...split, ...own.map((text) => element("span", "tag own", text)), ...kinds);
  }
}
