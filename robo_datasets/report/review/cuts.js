// Where an episode begins and ends, its parts, and their tasks. A range is {start, end, task}, without its end.
"use strict";

const holds = (range, step) => range.start <= step && step < range.end;

/** The range that holds the step begins there. Or else the next one does, or a new last one. */
function begunAt(ranges, start, whole) {
  const place = ranges.findIndex((range) => start < range.end);
  return place < 0 ? [...ranges, { start, end: whole.end }] : ranges.with(place, { ...ranges[place], start });
}

/** The range that holds the step before `end` ends there. Or else the previous one does, or a new first one. */
function endedAt(ranges, end, whole) {
  const place = ranges.findLastIndex((range) => range.start < end);
  return place < 0 ? [{ start: whole.start, end }, ...ranges] : ranges.with(place, { ...ranges[place], end });
}

function splitAt(ranges, step) {
  return ranges.flatMap((range) =>
    range.start < step && step < range.end ? [{ ...range, end: step }, { ...range, start: step }] : [range],
  );
}

function aboutCuts(row, ranges) {
  if (!row.cuttable) return "Its steps cannot be traced to the recording's, so it cannot be cut here.";
  if (!ranges.length) return "";
  const dropped = review.dropped_ends.join(" and ");
  return dropped ? `The profile drops the ${dropped} step of each part.` : "Each part is an episode, and is trimmed on its own.";
}

class Cuts {
  #marks;
  #player;
  #row = null;
  #listed = null;

  constructor(marks, player) {
    this.#marks = marks;
    this.#player = player;
    byId("begin").onclick = () => this.begin();
    byId("end").onclick = () => this.end();
    byId("split").onclick = () => this.split();
    byId("uncut").onclick = () => this.clear();
    player.onFrame(() => this.#showCurrent());
  }

  begin() {
    this.#cut("a beginning", (ranges, steps, frame) => begunAt(ranges, steps.startAt(frame), steps.whole));
  }

  end() {
    this.#cut("an end", (ranges, steps, frame) => endedAt(ranges, steps.endAfter(frame), steps.whole));
  }

  split() {
    this.#cut("a split", (ranges, steps, frame) => splitAt(ranges, steps.startAt(frame)));
  }

  removeCurrent() {
    this.#cut("the removal of a part", (ranges, steps, frame) => ranges.filter((one) => !holds(one, steps.of(frame))));
  }

  clear() {
    this.#cut("the clearing of the cuts", (_ranges, steps) => [steps.whole]);
  }

  /** The field for the task of the part that is shown, if there are several parts. */
  get currentTaskField() {
    return this.#listed?.length > 1 ? byId("parts").querySelector(".current input") : null;
  }

  /** Fields are made anew only for other ranges, so that the focus can move from one to the next. */
  show(row) {
    const ranges = this.#marks.of(row).ranges ?? [];
    const listed = ranges.map(({ start, end }) => [start, end]);
    if (row !== this.#row || !areEqual(listed, this.#listed)) {
      [this.#row, this.#listed] = [row, listed];
      byId("parts").replaceChildren(...ranges.map((range, place) => this.#part(row, range, place)));
    }
    byId("parts").querySelectorAll("input").forEach((field, place) => {
      field.placeholder = this.#marks.taskOf(row) || "No task. Type one";
      if (field !== document.activeElement) field.value = ranges[place].task ?? "";
    });
    for (const name of ["begin", "end", "split"]) byId(name).disabled = !row.cuttable;
    byId("uncut").disabled = !row.cuttable || !ranges.length;
    byId("about-cuts").textContent = aboutCuts(row, ranges);
    this.#showCurrent();
  }

  #cut(what, change) {
    this.#player.whenReady((row, steps) => {
      if (!steps.whole) return showStatus(byId("about-cuts").textContent);
      this.#player.pause();
      const ranges = change(this.#marks.of(row).ranges ?? [steps.whole], steps, this.#player.frame);
      if (!ranges.length) return showStatus("That is the only part. D drops the episode, and C clears its cuts.");
      this.#marks.change([row], { ranges: areEqual(ranges, [steps.whole]) ? undefined : ranges }, what);
    });
  }

  #part(row, { start, end }, place) {
    const field = element("input", "small");
    Object.assign(field, { ariaLabel: `Task of part ${place + 1}`, spellcheck: false });
    field.onchange = () => {
      const ranges = this.#marks.of(row).ranges.with(place, { start, end, task: field.value.trim().toWellFormed() });
      this.#marks.change([row], { ranges }, "a part's task");
    };
    const goThere = button("plain", `steps ${start} to ${end - 1}`, () => this.#player.seekStep(start));
    const remove = button("small", "Remove", () => this.#cut("the removal of a part", (all) => all.toSpliced(place, 1)));
    remove.ariaLabel = `Remove part ${place + 1}`;
    return element("div", "part", element("b", "", `Part ${place + 1}`), goThere, field, remove);
  }

  #showCurrent() {
    const step = this.#player.step;
    this.#listed?.forEach(([start, end], place) => {
      byId("parts").children[place].classList.toggle("current", step !== null && holds({ start, end }, step));
    });
  }
}
