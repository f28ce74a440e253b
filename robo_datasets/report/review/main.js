// Joins the parts, and gives them their keys.
"use strict";

const marks = new Marks();
const player = new Player();
const table = new Table(marks, (row) => {
  byId("name").textContent = row.path;
  byId("about").textContent = about(row);
  player.show(row);
  showMarks();
});

function about(row) {
  const cut = row.stem && row.kept.length ? row.steps - row.length : 0;
  const parts = [
    row.part ? `${row.part} · a mark is for its whole recording` : row.id !== row.path && row.id,
    row.split !== "train" && row.split,
    row.stem && counted(row.length, "step") + (review.fps ? `, ${(row.length / review.fps).toFixed(1)} s` : ""),
    cut && `${cut} more trimmed`,
    row.kept?.length === 0 && "a conversion leaves it out",
    row.captions.length > 1 && `also: ${row.captions.slice(1).join(" / ")}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** The other episodes that still have the text that this one had. */
function withItsOldTask(row) {
  return marks.isRenamed(row) ? review.rows.filter((one) => one.stem && marks.taskOf(one) === (row.captions[0] ?? "")) : [];
}

function showMarks() {
  const counts = {
    all: () => true,
    suspects: (row) => row.findings.length,
    keep: (row) => marks.markOf(row) === "keep",
    drop: (row) => marks.markOf(row) === "drop",
    renamed: (row) => marks.isRenamed(row),
  };
  for (const [name, holds] of Object.entries(counts)) {
    byId(`count-${name}`).textContent = review.rows.filter(holds).length.toLocaleString("en");
  }
  const row = table.chosen;
  for (const mark of ["keep", "drop"]) byId(mark).ariaPressed = marks.markOf(row) === mark;
  byId("task").value = marks.taskOf(row);
  const others = withItsOldTask(row).length;
  Object.assign(byId("rename-all"), { hidden: !others, textContent: `Also the ${counted(others, "other")} with the old text` });
}

function markAndGoOn(mark) {
  marks.mark(table.chosen, mark);
  table.move(1);
}

const keys = {
  ArrowDown: () => table.move(1),
  ArrowUp: () => table.move(-1),
  ArrowRight: () => player.seek(player.step + 1),
  ArrowLeft: () => player.seek(player.step - 1),
  " ": () => player.toggle(),
  "+": () => player.changeSpeed(1),
  "=": () => player.changeSpeed(1),
  "-": () => player.changeSpeed(-1),
  "/": () => byId("filter-text").focus(),
  k: () => markAndGoOn("keep"),
  d: () => markAndGoOn("drop"),
  u: () => marks.mark(table.chosen, ""),
  f: () => player.seekNextFinding(),
  t: () => {
    byId("task").focus();
    byId("task").select();
  },
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || byId("saving").open) return;
  if (event.target.matches("input")) {
    if (event.key === "Escape") showMarks();
    if (["Enter", "Escape"].includes(event.key)) event.target.blur();
    return;
  }
  const action = keys[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

// Or the keys would go on choosing in it.
for (const select of document.querySelectorAll("select")) select.onchange = () => select.blur();
for (const mark of ["keep", "drop"]) {
  byId(mark).onclick = () => marks.mark(table.chosen, marks.markOf(table.chosen) === mark ? "" : mark);
}
byId("task").onchange = () => marks.rename([table.chosen], byId("task").value);
byId("rename-all").onclick = () => marks.rename(withItsOldTask(table.chosen), marks.taskOf(table.chosen));
byId("open-saving").onclick = () => showSaving(marks);
marks.onChange(showMarks);
table.arrange();
table.move(0);
