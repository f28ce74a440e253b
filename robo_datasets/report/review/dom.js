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

function button(className, text, onclick) {
  return Object.assign(element("button", className, text), { onclick });
}

const numeral = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${numeral(count)} ${noun}${count === 1 ? "" : "s"}`;
const described = (finding) => (finding.field ? `${finding.field}: ${finding.message}` : finding.message);
const clamped = (value, low, high) => Math.max(low, Math.min(high, value));
const areEqual = (first, second) => JSON.stringify(first) === JSON.stringify(second);

/** Each value with its count, the commonest first. */
function tally(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((first, second) => second[1] - first[1]);
}

/** The items by key. `keysOf` may put one in several groups. */
function grouped(items, keysOf) {
  const groups = new Map();
  for (const item of items) {
    for (const key of keysOf(item)) {
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(item);
    }
  }
  return groups;
}
