// What the page tells the user: a notice stays until it is dismissed, and a status fades.
"use strict";

const STATUS_MILLISECONDS = 3000;
let statusTimer;

function showStatus(text) {
  byId("status").textContent = text;
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => byId("status").replaceChildren(), STATUS_MILLISECONDS);
}

/** It takes the place of an earlier one on its topic. `actions` has functions by label, and each dismisses it. */
function showNotice(topic, text, { isWarning = false, actions = { Dismiss: () => {} } } = {}) {
  dismissNotice(topic);
  const buttons = Object.entries(actions).map(([label, action]) =>
    button("small", label, () => {
      dismissNotice(topic);
      action();
    }),
  );
  const notice = element("p", isWarning ? "notice warning" : "notice", element("span", "", text), ...buttons);
  notice.id = `notice-${topic}`;
  byId("notices").append(notice);
}

function dismissNotice(topic) {
  byId(`notice-${topic}`)?.remove();
}
