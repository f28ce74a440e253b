// From an episode's series to lanes of curves, and from a curve to a path.
"use strict";

const MOST_POINTS = 600;

function curvesOf(series, role, frames) {
  if (!series) return [];
  const values = new Float32Array(Uint8Array.from(atob(series.values), (letter) => letter.charCodeAt(0)).buffer);
  return series.axes.map((axis, place) => ({
    series: series.name,
    axis,
    place,
    role,
    values: values.subarray(place * frames, (place + 1) * frames),
  }));
}

function boundsOf(curves, from = 0, to = Infinity) {
  let [low, high] = [Infinity, -Infinity];
  for (const { values } of curves) {
    for (const value of values.subarray(from, to)) {
      if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  return low > high ? [0, 0] : [low, high];
}

/** An action shares its lane with the state of the same axis if it is a target for that, and so has its values. */
function lanesOf(details, frames) {
  const lanes = curvesOf(details.state, "state", frames).map((curve) => [curve]);
  const actions = curvesOf(details.action, "action", frames);
  const isTarget = (action, place) => {
    const [own, both] = [boundsOf(lanes[place]), boundsOf([...lanes[place], action])];
    const [low, high] = boundsOf([action]);
    return 2 * Math.min(own[1] - own[0], high - low) >= both[1] - both[0];
  };
  const haveOneName = lanes.length === actions.length && actions.every((one, place) => one.axis === lanes[place][0].axis);
  if (!haveOneName || 2 * actions.filter(isTarget).length < actions.length) return [...lanes, ...actions.map((one) => [one])];
  return lanes.map((lane, place) => [...lane, actions[place]]);
}

/** Of many frames, the lowest and the highest value of each stretch, so that no spike is lost. A NaN leaves a gap. */
function pathOf(values, from, to, [low, high]) {
  const stretch = Math.ceil((to - from) / MOST_POINTS);
  const height = (value) => (high > low ? 92 - (84 * (value - low)) / (high - low) : 50).toFixed(1);
  let [path, pen] = ["", "M"];
  for (let frame = from; frame < to; frame += stretch) {
    const some = values.subarray(frame, Math.min(to, frame + stretch)).filter(Number.isFinite);
    if (some.length) path += `${pen}${frame - from + 0.5} ${height(Math.min(...some))}V${height(Math.max(...some))}`;
    pen = some.length ? "L" : "M";
  }
  return path;
}

const rounded = (value, digits = 3) => String(Number(value.toPrecision(digits)));
const shortBound = (value) => (value && Math.abs(value) < 0.01 ? value.toExponential(0) : rounded(value));
