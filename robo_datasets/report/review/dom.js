// What the page's scripts share. They are no modules, since browsers load none from a folder.
"use strict";

const byId = (id) => document.getElementById(id);
const review = JSON.parse(byId("review").textContent);

/** Children that are strings become text, never markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const described = (finding) => (finding.field ? `${finding.field}: ${finding.message}` : finding.message);

function tally(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((first, second) => second[1] - first[1]);
}
