// A lane for each axis of the state and the action, and the marks that they share with the timeline.
"use strict";

const SVG = "http://www.w3.org/2000/svg";
const MOST_POINTS = 600;

/** The bands of the trims and the findings, and the cursor. */
function overlay(row) {
  const band = (className, first, last) => {
    const made = element("div", className);
    made.style.left = `${(100 * first) / row.steps}%`;
    made.style.width = `${(100 * (last + 1 - first)) / row.steps}%`;
    return made;
  };
  const edges = [-1, ...row.kept.flat(), row.steps];
  const trims = [];
  for (let place = 0; place < edges.length; place += 2) {
    if (edges[place + 1] > edges[place] + 1) trims.push(band("trim", edges[place] + 1, edges[place + 1] - 1));
  }
  const findings = row.findings.filter((one) => one.steps).map((one) => band("found", ...one.steps));
  return [...trims, ...findings, element("div", "cursor")];
}

function curvesOf(stored, role, steps) {
  if (!stored) return [];
  const values = new Float32Array(Uint8Array.from(atob(stored.values), (letter) => letter.charCodeAt(0)).buffer);
  return stored.axes.map((axis, place) => ({ axis, role, values: values.subarray(place * steps, (place + 1) * steps) }));
}

function boundsOf(curves) {
  let [low, high] = [Infinity, -Infinity];
  for (const { values } of curves) {
    for (const value of values.filter(Number.isFinite)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low > high ? [0, 0] : [low, high];
}

/** An action shares its lane with the state of the same axis if it is a target for that, and so has its values. */
function lanesOf(details, steps) {
  const lanes = curvesOf(details.state, "state", steps).map((curve) => [curve]);
  const actions = curvesOf(details.action, "action", steps);
  const isTarget = (action, place) => {
    const [own, both] = [boundsOf(lanes[place]), boundsOf([...lanes[place], action])];
    const [low, high] = boundsOf([action]);
    return 2 * Math.min(own[1] - own[0], high - low) >= both[1] - both[0];
  };
  const haveOneName = lanes.length === actions.length && actions.every((one, place) => one.axis === lanes[place][0].axis);
  if (!haveOneName || 2 * actions.filter(isTarget).length < actions.length) return [...lanes, ...actions.map((one) => [one])];
  return lanes.map((lane, place) => [actions[place], ...lane]);
}

/** Of a long episode, the lowest and the highest value of each stretch, so that no spike is lost. */
function pathOf(values, low, high) {
  const stretch = Math.ceil(values.length / MOST_POINTS);
  const height = (value) => (high > low ? 92 - (84 * (value - low)) / (high - low) : 50).toFixed(1);
  let [path, pen] = ["", "M"];
  for (let step = 0; step < values.length; step += stretch) {
    const some = values.subarray(step, step + stretch).filter(Number.isFinite);
    if (some.length) path += `${pen}${step + 0.5} ${height(Math.min(...some))}V${height(Math.max(...some))}`;
    pen = some.length ? "L" : "M";
  }
  return path;
}

const rounded = (value) => String(Number(value.toPrecision(3)));

class Plots {
  #readouts = [];

  show(row, details, makeSeekable) {
    this.#readouts = [];
    const legend = ["state", "action"].filter((role) => details[role]).map((role) => {
      const { name } = details[role];
      return element("span", `key ${role}`, name === role ? role : `${role} (${name})`);
    });
    if (legend.length) legend.push(element("span", "key found", "finding"), element("span", "key trim", "trimmed"));
    const lanes = lanesOf(details, row.steps).map((curves) => this.#lane(row, curves, makeSeekable));
    const grid = element("div", "lanes", ...lanes);
    grid.style.setProperty("--rows", Math.ceil(lanes.length / 2));
    byId("plots").replaceChildren(element("div", "legend soft", ...legend), grid);
  }

  showStep(step) {
    for (const [readout, values] of this.#readouts) readout.textContent = rounded(values[step] ?? NaN);
  }

  #lane(row, curves, makeSeekable) {
    const [low, high] = boundsOf(curves);
    const picture = document.createElementNS(SVG, "svg");
    picture.setAttribute("viewBox", `0 0 ${row.steps} 100`);
    picture.setAttribute("preserveAspectRatio", "none");
    const readouts = curves.map(({ role, values }) => {
      const path = picture.appendChild(document.createElementNS(SVG, "path"));
      path.setAttribute("d", pathOf(values, low, high));
      path.classList.add(role);
      const readout = element("span", role);
      this.#readouts.push([readout, values]);
      return readout;
    });
    const label = element("div", "label", element("span", "axis", curves[0].axis), element("span", "values", ...readouts.reverse()));
    const lane = element("div", "lane", label, makeSeekable(element("div", "track", ...overlay(row), picture)));
    lane.title = `${curves[0].axis}: ${rounded(low)} to ${rounded(high)}`;
    return lane;
  }
}
