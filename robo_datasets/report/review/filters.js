// The search and the filters above the list.
"use strict";

const FILTERS = ["text", "input", "split", "task", "finding", "mark"];

class Filters {
  #marks;
  #listedTasks = "";

  constructor(marks, onChange) {
    this.#marks = marks;
    const choices = (values) => tally(values).map(([value, count]) => new Option(`${value} (${count})`, value));
    const kinds = choices(review.rows.flatMap((row) => [...new Set(row.findings.map((one) => one.kind))]));
    byId("filter-finding").append(new Option("Any problem", ""), new Option("All suspects", "*"), new Option("No problems", "-"), ...kinds);
    for (const [name, valueOf] of [["input", (row) => review.inputs[row.input].name], ["split", (row) => row.split]]) {
      const own = choices(review.rows.map(valueOf));
      byId(`filter-${name}`).append(new Option(`Any ${name}`, ""), ...own);
      byId(`filter-${name}`).hidden = own.length < 2;
    }
    this.#fillTasks();
    marks.onChange(() => this.#fillTasks());
    for (const name of FILTERS) byId(`filter-${name}`).oninput = onChange;
  }

  clear() {
    for (const name of FILTERS) byId(`filter-${name}`).value = "";
  }

  /** Whether a row passes them as they are now. */
  test() {
    const [text, input, split, task, kind, mark] = FILTERS.map((name) => byId(`filter-${name}`).value);
    const words = text.toLowerCase().split(/\s+/).filter(Boolean);
    return (row) =>
      (!input || input === review.inputs[row.input].name) &&
      (!split || split === row.split) &&
      (!task || this.#marks.tasksOf(row).includes(task.slice(1))) &&
      (!kind || Filters.#hasFinding(row, kind)) &&
      (!mark || this.#hasMark(row, mark)) &&
      (words.length === 0 || this.#hasWords(row, words));
  }

  static #hasFinding({ findings }, kind) {
    return kind === "-" ? findings.length === 0 : findings.some((one) => kind === "*" || one.kind === kind);
  }

  #hasMark(row, wanted) {
    const { mark = "none", ranges, note } = this.#marks.of(row);
    if (wanted === "renamed") return this.#marks.isRenamed(row);
    return wanted === mark || (wanted === "cut" && ranges) || (wanted === "noted" && note);
  }

  /** `#12` is an episode's number. */
  #hasWords(row, words) {
    const texts = [...this.#marks.tasksOf(row), row.title, row.name, this.#marks.of(row).note, ...row.findings.map(described)];
    const text = texts.join("\n").toLowerCase();
    return words.every((word) => (/^#\d+$/.test(word) ? Number(word.slice(1)) === row.number : text.includes(word)));
  }

  /** The chosen task stays a choice when its last episode is renamed. */
  #fillTasks() {
    const select = byId("filter-task");
    const chosen = select.value;
    const inUse = tally(review.rows.flatMap((row) => this.#marks.tasksOf(row)));
    const tasks = new Map([...(chosen ? [[chosen.slice(1), 0]] : []), ...inUse]);
    const listed = JSON.stringify([...tasks]);
    if (listed === this.#listedTasks) return;
    this.#listedTasks = listed;
    select.replaceChildren(new Option("Any task", ""));
    for (const [task, count] of tasks) select.append(new Option(`${task.slice(0, 80) || "No task"} (${count})`, `=${task}`));
    select.value = chosen;
  }
}
