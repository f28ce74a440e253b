// Joins the parts.
"use strict";

const marks = new Marks(new Store());
const panel = new EpisodePanel(marks);
const table = new Table(marks, (row) => {
  panel.show(row);
  address.note();
});
const address = new Address(table, panel.player);

function showCounts() {
  const counts = {
    all: () => true,
    suspects: (row) => row.findings.length,
    keep: (row) => marks.of(row).mark === "keep",
    drop: (row) => marks.of(row).mark === "drop",
    cut: (row) => marks.of(row).ranges,
    renamed: (row) => marks.isRenamed(row),
  };
  for (const [name, isCounted] of Object.entries(counts)) {
    byId(`count-${name}`).textContent = numeral(review.rows.filter(isCounted).length);
  }
  byId("undo").disabled = !marks.lastChange;
  byId("undo").title = marks.lastChange ? `Undo ${marks.lastChange.what} (Z)` : "";
}

/** Shows the episode that it changes, so that nothing changes out of sight. */
function undo(isRedo) {
  const change = isRedo ? marks.redo() : marks.undo();
  if (!change) return showStatus(`There is nothing to ${isRedo ? "redo" : "undo"}.`);
  if (change.rows.length === 1) table.reveal(change.rows[0]);
  showStatus(`${isRedo ? "Redid" : "Undid"} ${change.what}.`);
}

for (const [name, mark, done] of [["keep", "keep", "Kept"], ["drop", "drop", "Dropped"], ["unmark", undefined, "Unmarked"]]) {
  byId(`${name}-all`).onclick = () => {
    table.arrange(); // rows that were marked one by one may no longer pass the filters
    const change = marks.mark(table.shown, mark);
    showStatus(change ? `${done} ${counted(change.rows.length, "episode")}. Z undoes that.` : "That changes nothing.");
  };
}
byId("undo").onclick = () => undo(false);
marks.onChange(showCounts);
giveKeys({ marks, table, panel, undo });
offerSaving(marks);
offerLoading(marks);
migrateFirstVersion(marks);
takeGivenMarks(marks);
showCounts();
table.arrange();
address.follow();
