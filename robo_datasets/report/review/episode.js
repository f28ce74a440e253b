// The panel of the chosen episode: what it is, its marks, and its findings.
"use strict";

function aboutEpisode(row, misfit) {
  const trimmed = row.stem && row.kept.length ? row.steps - row.length : 0;
  const parts = [
    review.inputs.length > 1 && `input ${review.inputs[row.input].name}`,
    !row.title.includes(row.id) && row.name,
    `split ${row.split}`,
    row.stem && counted(row.length, "step") + (review.fps ? `, ${(row.length / review.fps).toFixed(1)} s` : ""),
    trimmed && `${numeral(trimmed)} more trimmed`,
    (review.export.other_splits.includes(row.split) || row.kept?.length === 0) && "the export leaves it out",
    row.shares_marks && "a mark is for its whole recording",
    misfit && `the cuts of ${misfit.name} do not apply here, since it had ${counted(misfit.steps, "step")}`,
    row.captions.length > 1 && `also: ${row.captions.slice(1).join(" / ")}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

class EpisodePanel {
  #marks;
  #row = null;
  #finding = -1;
  player = new Player();
  cameras = new Cameras();

  constructor(marks) {
    this.#marks = marks;
    this.plots = new Plots(marks, this.player);
    this.cuts = new Cuts(marks, this.player);
    for (const mark of ["keep", "drop"]) {
      byId(mark).onclick = () => marks.mark([this.#row], marks.of(this.#row).mark === mark ? undefined : mark);
    }
    byId("task").onchange = () => {
      marks.rename([this.#row], byId("task").value);
      byId("task").value = marks.taskOf(this.#row);
    };
    byId("note").onchange = () => marks.change([this.#row], { note: byId("note").value.trim() || undefined }, "a note");
    byId("rename-all").onclick = () => marks.rename(this.#withItsOldTask(), marks.taskOf(this.#row));
    marks.onChange(() => {
      this.#showMarks();
      this.plots.draw();
    });
  }

  show(row) {
    // What is being typed belongs to the episode that was shown.
    if (document.activeElement.matches("#episode input")) document.activeElement.blur();
    [this.#row, this.#finding] = [row, -1];
    [byId("episode").hidden, byId("nothing").hidden] = [!row, Boolean(row)];
    this.plots.clear();
    this.player.show(row, (details, steps) => {
      this.cameras.show(row, details);
      this.plots.show(row, details, steps);
    });
    if (!row) return;
    byId("number").textContent = `#${row.number}`;
    byId("name").textContent = row.title;
    byId("findings").replaceChildren(...row.findings.map((finding) => this.#findingLine(finding)));
    byId("playing").hidden = !row.stem;
    this.#showMarks();
  }

  /** Edits the task of the part that is shown, if the episode has several. */
  editTask() {
    this.#edit(this.cuts.currentTaskField ?? byId("task"));
  }

  editNote() {
    this.#edit(byId("note"));
  }

  goToNextFinding() {
    const { findings } = this.#row;
    if (findings.length) this.#goTo(findings[(this.#finding + 1) % findings.length]);
  }

  #edit(field) {
    if (this.player.isPlaying && field.closest(".part")) this.player.pause();
    field.focus();
    field.select();
  }

  #goTo(finding) {
    this.#finding = this.#row.findings.indexOf(finding);
    [...byId("findings").children].forEach((line, place) => line.classList.toggle("pointed", place === this.#finding));
    byId("findings").children[this.#finding].scrollIntoView({ block: "nearest" });
    if (finding.steps) this.player.seekStep(finding.steps[0]);
    this.player.whenReady(() => this.plots.pointAt(finding));
  }

  #findingLine(finding) {
    const field = finding.field ? [element("code", "", finding.field), " "] : [];
    const other = finding.original && review.rows.find((row) => row.name === finding.original);
    if (other) {
      const link = Object.assign(element("a", "", finding.message), { href: addressOf(other) });
      return element("div", "finding", ...field, link, ` (#${other.number})`);
    }
    const made = element("button", "finding", ...field, finding.message);
    made.onclick = () => this.#goTo(finding);
    return made;
  }

  /** The other episodes that still have the text that this one had. */
  #withItsOldTask() {
    if (!this.#marks.of(this.#row).task) return [];
    const old = this.#row.captions[0] ?? "";
    return review.rows.filter((one) => one.stem && one !== this.#row && this.#marks.taskOf(one) === old);
  }

  #showMarks() {
    const row = this.#row;
    if (!row) return;
    const { mark, note = "" } = this.#marks.of(row);
    byId("about").textContent = aboutEpisode(row, this.#marks.misfitOf(row));
    for (const name of ["keep", "drop"]) byId(name).ariaPressed = mark === name;
    for (const [name, text] of [["task", this.#marks.taskOf(row)], ["note", note]]) {
      if (byId(name) !== document.activeElement) byId(name).value = text;
    }
    const others = this.#withItsOldTask().length;
    byId("rename-all").hidden = !others;
    byId("rename-all").textContent = `Also the ${counted(others, "other")} with the old text`;
    this.cuts.show(row);
  }
}
