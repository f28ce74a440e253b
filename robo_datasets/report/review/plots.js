// The timeline, and a lane for each axis. Both show the trim, the findings and the cuts; only the lanes zoom.
"use strict";

const SVG = "http://www.w3.org/2000/svg";
const LEAST_FRAMES = 8;

const concerns = (finding, curve) => finding.role === curve.role && finding.axes.includes(curve.place);

/** The stretches of `[0, frames)` that lie outside these, which are in order. All are without their ends. */
function gapsBetween(stretches, frames) {
  const edges = [0, ...stretches.flat(), frames];
  return edges.flatMap((edge, place) => (place % 2 === 0 && edge < edges[place + 1] ? [[edge, edges[place + 1]]] : []));
}

function band(className, [start, end], { from, to }) {
  const made = element("div", className);
  made.style.left = `${(100 * (start - from)) / (to - from)}%`;
  made.style.width = `${(100 * (end - start)) / (to - from)}%`;
  return made;
}

/** Each group fills rows of its own, down the left column and then down the right. */
function inTwoColumns(groups) {
  let firstRow = 1;
  for (const lanes of groups) {
    const rows = Math.ceil(lanes.length / 2);
    lanes.forEach((lane, place) => (lane.style.gridArea = `${firstRow + (place % rows)} / ${1 + Math.floor(place / rows)}`));
    firstRow += rows;
  }
  return groups.flat();
}

class Plots {
  #marks;
  #player;
  #shown = null; // the row, its details and its steps
  #groups = []; // of lanes: the state and the action, and each further series
  #window = { from: 0, to: 1 }; // the frames that the lanes show
  #others = new Set(); // the names of further series, which hold for the next episode too
  #readouts = [];
  #pointedAt = null; // the finding that was chosen last

  constructor(marks, player) {
    this.#marks = marks;
    this.#player = player;
    byId("zoom-in").onclick = () => this.zoom(2);
    byId("zoom-out").onclick = () => this.zoom(1 / 2);
    byId("series").oninput = () => this.#toggleSeries(byId("series").value);
    this.#makeSeekable(byId("timeline"), () => this.#whole);
    player.onFrame((frame) => this.#follow(frame));
  }

  clear() {
    this.#shown = null;
    byId("timeline").replaceChildren();
    byId("lanes").replaceChildren();
    byId("pointed").hidden = true;
  }

  show(row, details, steps) {
    [this.#shown, this.#pointedAt] = [{ row, details, steps }, null];
    this.#window = this.#whole;
    this.#chooseLanes();
  }

  /** By a factor, around a frame. */
  zoom(factor, around = this.#player.frame + 0.5) {
    const { from, to } = this.#window;
    const width = (factor > 1 ? Math.floor : Math.ceil)((to - from) / factor);
    this.#showFrames(around - (width * (around - from)) / (to - from), width);
  }

  /** Outlines its lanes, and brings the first into sight. */
  pointAt(finding) {
    this.#pointedAt = finding;
    this.draw();
    byId("lanes").querySelector(".pointed")?.scrollIntoView({ block: "nearest" });
  }

  draw() {
    if (!this.#shown) return;
    const { row, steps } = this.#shown;
    const { from, to } = this.#window;
    const isZoomed = to - from < steps.frames;
    const sight = isZoomed ? [band("sight", [from, to], this.#whole)] : [];
    byId("timeline").replaceChildren(...this.#bands(row.findings, this.#whole), ...sight);
    byId("zoomed").textContent = isZoomed ? `steps ${steps.of(from)} to ${steps.of(to - 1)}` : "";
    byId("zoom-out").disabled = !isZoomed;
    this.#readouts = [];
    const { scrollTop } = byId("lanes");
    byId("lanes").replaceChildren(...inTwoColumns(this.#groups.map((lanes) => lanes.map((curves) => this.#lane(curves)))));
    byId("lanes").scrollTop = scrollTop;
    this.#showCursor(this.#player.frame);
  }

  get #whole() {
    return { from: 0, to: this.#shown?.steps.frames ?? 1 };
  }

  #chooseLanes() {
    const { row, details, steps } = this.#shown;
    const offered = details.others;
    const others = offered.filter(({ name }) => this.#others.has(name));
    const ofOthers = others.map((series) => curvesOf(series, "other", steps.frames).map((curve) => [curve]));
    this.#groups = [lanesOf(details, steps.frames), ...ofOthers];
    const keys = ["state", "action"].filter((role) => details[role]).map((role) => {
      const { name } = details[role];
      return element("span", `key ${role}`, name === role ? role : `${role} (${name})`);
    });
    for (const { name } of others) {
      keys.push(Object.assign(button("plain key other", `${name} ×`, () => this.#toggleSeries(name)), { title: "Hide" }));
    }
    if (row.findings.length) keys.push(element("span", "key found", "problem"));
    if (row.length < row.steps) keys.push(element("span", "key trim", "trimmed"));
    byId("legend").replaceChildren(...keys);
    const choices = offered.filter((series) => !others.includes(series)).map(({ name }) => new Option(name, name));
    byId("series").replaceChildren(new Option("Other fields…", ""), ...choices);
    byId("series").hidden = offered.length === 0;
    this.draw();
  }

  #toggleSeries(name) {
    if (!name || !this.#shown) return;
    if (!this.#others.delete(name)) this.#others.add(name);
    this.#chooseLanes();
    if (this.#others.has(name)) byId("lanes").lastChild.scrollIntoView({ block: "nearest" });
  }

  #showFrames(from, width) {
    if (!this.#shown) return;
    const { frames } = this.#shown.steps;
    const count = Math.min(frames, Math.max(LEAST_FRAMES, width));
    const first = clamped(Math.round(from), 0, frames - count);
    this.#window = { from: first, to: first + count };
    this.draw();
  }

  #follow(frame) {
    const { from, to } = this.#window;
    if (frame < from || frame >= to) this.#showFrames(frame - (to - from) / 4, to - from);
    else this.#showCursor(frame);
  }

  #showCursor(frame) {
    for (const [name, { from, to }] of [["timeline", this.#whole], ["lanes", this.#window]]) {
      byId(name).style.setProperty("--cursor", `${(100 * (frame + 0.5 - from)) / (to - from)}%`);
    }
    for (const [readout, values] of this.#readouts) readout.textContent = rounded(values[frame] ?? NaN);
  }

  #bands(findings, sight) {
    const { row, steps } = this.#shown;
    const framesOf = (start, end) => [steps.frameFrom(start), steps.frameFrom(end)];
    const trims = gapsBetween(row.kept.map(([first, last]) => [first, last + 1]), steps.frames);
    const found = findings.filter((one) => one.steps).map((one) => framesOf(one.steps[0], one.steps[1] + 1));
    const parts = (steps.whole && this.#marks.of(row).ranges?.map(({ start, end }) => framesOf(start, end))) ?? [];
    return [
      ...trims.map((frames) => band("trim", frames, sight)),
      ...found.map((frames) => band("found", frames, sight)),
      ...(parts.length ? gapsBetween(parts, steps.frames) : []).map((frames) => band("cut-away", frames, sight)),
      ...parts.map((frames) => band("kept-part", frames, sight)),
      element("div", "cursor"),
    ];
  }

  #lane(curves) {
    const { from, to } = this.#window;
    const bounds = boundsOf(curves, from, to);
    const picture = document.createElementNS(SVG, "svg");
    picture.setAttribute("viewBox", `0 0 ${to - from} 100`);
    picture.setAttribute("preserveAspectRatio", "none");
    const readouts = curves.map(({ role, values }) => {
      const path = document.createElementNS(SVG, "path");
      path.setAttribute("d", pathOf(values, from, to, bounds));
      path.classList.add(role);
      picture.prepend(path);
      const readout = element("span", role);
      this.#readouts.push([readout, values]);
      return readout;
    });
    const isOwn = (finding) => curves.some((curve) => concerns(finding, curve));
    // A finding that names no series, such as a frozen camera, is shaded in the timeline alone.
    const findings = this.#shown.row.findings.filter(isOwn);
    const scale = element("div", "scale", ...bounds.toReversed().map((bound) => element("span", "", shortBound(bound))));
    const track = element("div", "track", picture, ...this.#bands(findings, this.#window));
    this.#makeSeekable(track, () => this.#window);
    this.#makeZoomable(track);
    this.#makeReadable(track, curves);
    const axis = Object.assign(element("span", "axis", curves[0].axis), { title: `${curves[0].series}: ${curves[0].axis}` });
    const lane = element("div", "lane", element("div", "label", axis, element("span", "values", ...readouts)), track, scale);
    lane.classList.toggle("lit", findings.length > 0);
    lane.classList.toggle("pointed", findings.includes(this.#pointedAt));
    return lane;
  }

  /** The frame under the pointer, with its fraction. `box` is the track's rectangle. */
  static #frameAt(event, box, { from, to }) {
    return from + clamped((event.clientX - box.left) / box.width, 0, 0.9999) * (to - from);
  }

  /** A drag seeks; with Shift, it zooms to the frames that it passes. */
  #makeSeekable(track, sightOf) {
    track.onpointerdown = (down) => {
      if (down.button !== 0) return;
      const [box, sight] = [track.getBoundingClientRect(), sightOf()];
      const frameAt = (event) => Math.floor(Plots.#frameAt(event, box, sight));
      const passed = (event) => [Math.min(frameAt(down), frameAt(event)), Math.max(frameAt(down), frameAt(event)) + 1];
      const drag = (event) => {
        if (!down.shiftKey) return this.#player.seek(frameAt(event));
        track.querySelector(".selection")?.remove();
        track.append(band("selection", passed(event), sight));
      };
      const dragging = new AbortController();
      const finish = (event) => {
        dragging.abort();
        if (!down.shiftKey) return;
        const [start, end] = passed(event);
        this.#player.seek(clamped(this.#player.frame, start, end - 1));
        this.#showFrames(start, end - start);
      };
      addEventListener("pointermove", drag, { signal: dragging.signal });
      for (const name of ["pointerup", "pointercancel"]) addEventListener(name, finish, { signal: dragging.signal });
      drag(down);
    };
  }

  /** A pinch on a touchpad comes as the wheel with Ctrl. The wheel alone scrolls the lanes. */
  #makeZoomable(track) {
    const zoom = (event) => {
      if (!(event.ctrlKey || event.metaKey) || !event.deltaY) return;
      event.preventDefault();
      const around = Plots.#frameAt(event, track.getBoundingClientRect(), this.#window);
      this.zoom(Math.exp(-clamped(event.deltaY, -40, 40) / 100), around);
    };
    track.addEventListener("wheel", zoom, { passive: false });
  }

  #makeReadable(track, curves) {
    const tip = byId("pointed");
    track.onpointermove = (event) => {
      const box = track.getBoundingClientRect();
      const frame = Math.floor(Plots.#frameAt(event, box, this.#window));
      const values = curves.map(({ role, values }) => element("span", role, rounded(values[frame], 5)));
      tip.replaceChildren(`step ${this.#shown.steps.of(frame)}`, ...values);
      tip.hidden = false;
      tip.style.left = `${Math.min(event.clientX + 10, innerWidth - tip.offsetWidth - 8)}px`;
      tip.style.top = `${box.top - tip.offsetHeight - 2}px`;
    };
    track.onpointerleave = () => (tip.hidden = true);
  }
}
