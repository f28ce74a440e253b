// The keys, and their list for the user.
"use strict";

const CONTROLS = "input, select, button, a";

/** Each has its keys, its words and its action. Only those that `repeat` act again while they are held. */
function keysOf({ marks, table, panel, undo }) {
  const { player, cuts, plots, cameras } = panel;
  const markAndGoOn = (mark) => {
    marks.mark([table.chosen], mark);
    table.move(1);
  };
  const stride = (event) => (event.shiftKey ? 10 : 1);
  return [
    { keys: ["ArrowUp", "ArrowDown"], words: "Choose an episode", repeats: true, act: (place) => table.move(place ? 1 : -1) },
    { keys: ["k", "d"], words: "Keep it or drop it, and go on", act: (place) => markAndGoOn(place ? "drop" : "keep") },
    { keys: ["u"], words: "Take that mark back", act: () => marks.mark([table.chosen], undefined) },
    { keys: ["t"], words: "Correct the task of the episode, or of this part", act: () => panel.editTask() },
    { keys: ["n"], words: "Write a note", act: () => panel.editNote() },
    { keys: ["i", "o"], words: "Begin or end with this step", act: (place) => (place ? cuts.end() : cuts.begin()) },
    { keys: ["s"], words: "Split: this step begins a new part", act: () => cuts.split() },
    { keys: ["x"], words: "Remove this part", act: () => cuts.removeCurrent() },
    { keys: ["c"], words: "Clear the cuts", act: () => cuts.clear() },
    { keys: ["z"], words: "Undo; with Shift, redo", needsNoRow: true, act: (_place, event) => undo(event.shiftKey) },
    { keys: [" "], words: "Play or pause", act: () => player.toggle() },
    {
      keys: ["ArrowLeft", "ArrowRight"],
      words: "One step; with Shift, ten",
      repeats: true,
      act: (place, event) => player.seek(player.frame + (place ? 1 : -1) * stride(event)),
    },
    { keys: ["Home", "End"], words: "The first or the last step", act: (place) => player.seek(place ? Infinity : 0) },
    { keys: ["-", "+"], words: "Slower or faster", act: (place) => player.changeSpeed(place ? 1 : -1) },
    { keys: ["f"], words: "Go to the next problem", act: () => panel.goToNextFinding() },
    { keys: [",", "."], words: "Zoom the plots out or in", repeats: true, act: (place) => plots.zoom(place ? 2 : 1 / 2) },
    { keys: [..."123456789"], shown: ["1", "…", "9"], words: "Enlarge a camera", act: (place) => cameras.toggle(place) },
    { keys: ["0"], words: "Show all cameras", act: () => cameras.showAll() },
    { keys: ["/"], words: "Search", needsNoRow: true, act: () => byId("filter-text").select() },
    { keys: ["?"], words: "Show these keys", needsNoRow: true, act: () => byId("keys").showModal() },
  ];
}

function listKeys(all) {
  const names = { ArrowUp: "↑", ArrowDown: "↓", ArrowLeft: "←", ArrowRight: "→", " ": "Space", "-": "−" };
  const nameOf = (key) => names[key] ?? key[0].toUpperCase() + key.slice(1);
  for (const { keys, shown = keys, words } of all) {
    const term = element("dt", "", ...shown.map((key) => element("kbd", "", nameOf(key))));
    byId("key-list").append(term, element("dd", "", words));
  }
  byId("open-keys").onclick = () => byId("keys").showModal();
}

/** Enter keeps what was typed, and Escape takes it back. Both give the keys to the page again. */
function leaveControlsByKey() {
  let textBefore = "";
  addEventListener("focusin", ({ target }) => (textBefore = target.value));
  addEventListener("keydown", ({ key, target, isComposing }) => {
    if (isComposing || !target.matches(CONTROLS) || target.closest("dialog")) return;
    if (key === "Escape" && target.matches("#episode input")) target.value = textBefore;
    if (key === "Escape" || (key === "Enter" && target.matches("input"))) target.blur();
  });
}

/** A clicked control gives up the focus, which would otherwise stop the keys. One that was reached by Tab keeps it. */
function leaveControlsAfterPointer() {
  let isByPointer = false;
  addEventListener("pointerdown", () => (isByPointer = true), true);
  addEventListener("keydown", () => (isByPointer = false), true);
  const leave = (selector) => () => {
    const focused = document.activeElement;
    if (isByPointer && focused.matches(selector) && !focused.closest("dialog[open]")) focused.blur();
  };
  addEventListener("click", leave("button, a"));
  addEventListener("change", leave("select"));
  // A dialog gives the focus back to the button that opened it.
  for (const dialog of document.querySelectorAll("dialog")) {
    let wasOpenedByPointer = false;
    new MutationObserver(() => {
      if (dialog.open) wasOpenedByPointer = isByPointer;
      else if (wasOpenedByPointer) document.activeElement.blur();
    }).observe(dialog, { attributeFilter: ["open"] });
  }
}

function giveKeys(parts) {
  const all = keysOf(parts);
  listKeys(all);
  leaveControlsByKey();
  leaveControlsAfterPointer();
  addEventListener("keydown", (event) => {
    if (event.altKey || event.isComposing || event.target.matches(CONTROLS) || document.querySelector("dialog[open]")) return;
    const key = event.key === "=" ? "+" : event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const found = all.find(({ keys }) => keys.includes(key));
    if (!found || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
    event.preventDefault();
    if ((found.repeats || !event.repeat) && (found.needsNoRow || parts.table.chosen)) found.act(found.keys.indexOf(key), event);
  });
}
