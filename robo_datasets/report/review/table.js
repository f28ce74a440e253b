// The list of episodes. Only the rows in sight exist, so thousands stay quick.
"use strict";

const ROW_HEIGHT = 64;
const SPARE_ROWS = 4;

class Table {
  #marks;
  #onChoose;
  #sort = { by: "findings", sign: 1 };
  #shown = [];
  #elements = new Map();
  #listedTasks = "";
  chosen = null;

  constructor(marks, onChoose) {
    this.#marks = marks;
    this.#onChoose = onChoose;
    this.#fillTasks();
    const kinds = tally(review.rows.flatMap((row) => [...new Set(row.findings.map((one) => one.kind))]));
    byId("filter-finding").append(
      new Option("Any finding", ""),
      new Option("All suspects", "*"),
      new Option("No findings", "-"),
      ...kinds.map(([kind, count]) => new Option(`${kind} (${count})`, kind)),
    );
    for (const name of ["text", "task", "finding", "mark"]) byId(`filter-${name}`).oninput = () => this.arrange();
    for (const head of document.querySelectorAll("[data-sort]")) head.onclick = () => this.#sortBy(head.dataset.sort);
    byId("scroller").onscroll = () => this.#draw();
    new ResizeObserver(() => this.#draw()).observe(byId("scroller"));
    // A marked row keeps its place until the next sort or filter, so that the keys walk on from it.
    marks.onChange(() => {
      this.#fillTasks();
      this.#drawAnew();
    });
  }

  arrange() {
    const { by, sign } = this.#sort;
    const keyed = review.rows.filter(this.#filter()).map((row) => [this.#sortKey(row, by), row]);
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = (first, second) => (typeof first === "string" ? collator.compare(first, second) : first - second);
    this.#shown = keyed.sort((first, second) => sign * compare(first[0], second[0])).map(([, row]) => row);
    for (const head of document.querySelectorAll("[data-sort]")) {
      head.dataset.order = head.dataset.sort === by ? sign : "";
    }
    byId("shown").textContent = `${this.#shown.length.toLocaleString("en")} of ${counted(review.rows.length, "episode")}`;
    byId("rows").style.height = `${this.#shown.length * ROW_HEIGHT}px`;
    byId("scroller").scrollTop = 0;
    this.#drawAnew();
  }

  /** To the first row, if the chosen one is not among those shown. */
  move(by) {
    const place = this.#shown.indexOf(this.chosen);
    const row = this.#shown[place < 0 ? 0 : place + by];
    if (row) this.choose(row);
  }

  choose(row) {
    this.chosen = row;
    const scroller = byId("scroller");
    const top = this.#shown.indexOf(row) * ROW_HEIGHT;
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + ROW_HEIGHT - scroller.clientHeight));
    this.#draw();
    this.#onChoose(row);
  }

  #sortBy(by) {
    this.#sort = { by, sign: this.#sort.by === by ? -this.#sort.sign : 1 };
    this.arrange();
  }

  #sortKey(row, by) {
    if (by === "findings") return -row.findings.length;
    if (by === "mark") return ["drop", "keep", ""].indexOf(this.#marks.markOf(row));
    return by === "task" ? this.#marks.taskOf(row) : row[by];
  }

  #filter() {
    const words = byId("filter-text").value.toLowerCase().split(/\s+/).filter(Boolean);
    const [task, kind, mark] = ["task", "finding", "mark"].map((name) => byId(`filter-${name}`).value);
    const hasKind = ({ findings }) =>
      kind === "-" ? findings.length === 0 : findings.some((one) => kind === "*" || one.kind === kind);
    const hasWords = (row) => {
      const text = [this.#marks.taskOf(row), row.path, row.part ?? row.id, ...row.findings.map(described)].join("\n").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    return (row) =>
      (!task || task === `=${this.#marks.taskOf(row)}`) &&
      (!kind || hasKind(row)) &&
      (!mark || mark === (this.#marks.markOf(row) || "none")) &&
      (words.length === 0 || hasWords(row));
  }

  /** The chosen task stays a choice when its last episode is renamed. */
  #fillTasks() {
    const select = byId("filter-task");
    const chosen = select.value;
    const tasks = new Map([...(chosen ? [[chosen.slice(1), 0]] : []), ...tally(review.rows.map((row) => this.#marks.taskOf(row)))]);
    const listed = JSON.stringify([...tasks]);
    if (listed === this.#listedTasks) return;
    this.#listedTasks = listed;
    select.replaceChildren(new Option("Any task", ""));
    for (const [task, count] of tasks) select.append(new Option(`${task.slice(0, 80) || "No task"} (${count})`, `=${task}`));
    select.value = chosen;
  }

  #drawAnew() {
    this.#elements.clear();
    byId("rows").replaceChildren();
    this.#draw();
  }

  #draw() {
    const { scrollTop, clientHeight } = byId("scroller");
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const end = Math.min(this.#shown.length, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
    for (const [place, made] of this.#elements) {
      if (place >= first && place < end) continue;
      made.remove();
      this.#elements.delete(place);
    }
    for (let place = first; place < end; place++) {
      if (!this.#elements.has(place)) this.#elements.set(place, byId("rows").appendChild(this.#element(place)));
      this.#elements.get(place).ariaSelected = this.#shown[place] === this.chosen;
    }
  }

  #element(place) {
    const row = this.#shown[place];
    const mark = this.#marks.markOf(row);
    const ends = element(row.stem ? "img" : "span", "ends");
    if (row.stem) Object.assign(ends, { src: `${row.stem}.jpg`, alt: "" });
    const kinds = [...new Set(row.findings.map((one) => one.kind))];
    const findings = element("span", "tags", ...kinds.map((kind) => element("span", "tag", kind)));
    findings.title = row.findings.map(described).join("\n");
    const names = element(
      "span",
      "names",
      element("span", this.#marks.isRenamed(row) ? "task renamed" : "task", this.#marks.taskOf(row) || "—"),
      element("span", "path soft", element("bdi", "", row.part ?? row.path)),
    );
    names.title = `${this.#marks.taskOf(row)}\n${row.path}`;
    const length = element("span", "length end", row.stem ? row.length.toLocaleString("en") : "—");
    const made = element("div", "columns row", ends, names, length, findings, element("span", `mark ${mark}`, mark));
    made.role = "option";
    made.dataset.mark = mark;
    made.style.top = `${place * ROW_HEIGHT}px`;
    made.onclick = () => this.choose(row);
    return made;
  }
}
