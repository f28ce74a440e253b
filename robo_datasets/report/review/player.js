// Plays the chosen episode. The video is the clock: a step is a frame.
"use strict";

class Player {
  #video = byId("video");
  #plots = new Plots();
  #row = null;
  #shownStep = null;
  #finding = -1;

  constructor() {
    const video = this.#video;
    byId("play").onclick = byId("screen").onclick = () => this.toggle();
    byId("speed").oninput = () => this.changeSpeed(0);
    video.onplay = video.onpause = video.onemptied = () => byId("play").classList.toggle("playing", !video.paused);
    this.#makeSeekable(byId("timeline"));
    const follow = () => {
      if (this.#row?.stem && this.step !== this.#shownStep) this.#showStep();
      requestAnimationFrame(follow);
    };
    follow();
  }

  // A video plays at some rate even if the data's is unknown, and keeps that when the data's is corrected.
  get #rate() {
    return this.#row.steps / this.#video.duration || review.fps || 10;
  }

  get step() {
    return Math.min(this.#row.steps - 1, Math.floor(this.#video.currentTime * this.#rate + 1e-3));
  }

  show(row) {
    [this.#row, this.#shownStep, this.#finding] = [row, null, -1];
    byId("findings").replaceChildren(...row.findings.map((finding) => this.#findingButton(finding)));
    byId("playing").hidden = !row.stem;
    this.#video.pause();
    if (!row.stem) return;
    byId("timeline").replaceChildren(...overlay(row));
    this.#video.src = `${row.stem}.mp4`;
    this.#play();
    // A script, which sets `details`, is the one kind of data that a page may load from a folder.
    const script = Object.assign(document.createElement("script"), { src: `${row.stem}.js` });
    script.onload = () => row === this.#row && this.#showDetails(window.details);
    script.onerror = () => byId("plots").replaceChildren(`${row.stem}.js is missing; run the review command again`);
    document.head.appendChild(script).remove();
  }

  toggle() {
    if (!this.#video.paused) this.#video.pause();
    else if (this.#row.stem) this.#play();
  }

  seek(step) {
    if (!this.#row.stem) return;
    this.#video.pause();
    this.#video.currentTime = (Math.max(0, Math.min(this.#row.steps - 1, step)) + 0.5) / this.#rate;
  }

  seekNextFinding() {
    const placed = this.#row.findings.filter((one) => one.steps);
    if (placed.length) this.seek(placed[++this.#finding % placed.length].steps[0]);
  }

  changeSpeed(by) {
    const select = byId("speed");
    select.selectedIndex = Math.max(0, Math.min(select.length - 1, select.selectedIndex + by));
    this.#video.playbackRate = this.#video.defaultPlaybackRate = Number(select.value);
  }

  #play() {
    this.#video.play().catch(() => {}); // it fails when the next episode is chosen first
  }

  #findingButton(finding) {
    const field = finding.field ? [element("code", "", finding.field), " "] : [];
    const made = element("button", "finding", ...field, finding.message);
    made.onclick = () => this.seek(finding.steps?.[0] ?? 0);
    return made;
  }

  #showDetails(details) {
    const tiles = details.tiles.map(([name, top, left, height, width]) => ({ name, top, left, height, width }));
    const height = Math.max(...tiles.map((tile) => tile.top + tile.height));
    const width = Math.max(...tiles.map((tile) => tile.left + tile.width));
    const labels = tiles.map((tile) => {
      const label = element("span", "", tile.name);
      Object.assign(label.style, { top: `${(100 * tile.top) / height}%`, left: `${(100 * tile.left) / width}%` });
      return label;
    });
    byId("labels").replaceChildren(...labels);
    byId("screen").hidden = tiles.length === 0;
    byId("screen").style.setProperty("--shape", width / height);
    this.#plots.show(this.#row, details, (track) => this.#makeSeekable(track));
    this.#showStep();
  }

  #showStep() {
    const step = (this.#shownStep = this.step);
    byId("playing").style.setProperty("--cursor", `${(100 * (step + 0.5)) / this.#row.steps}%`);
    byId("step").textContent = `step ${step}` + (review.fps ? ` · ${(step / review.fps).toFixed(1)} s` : "");
    this.#plots.showStep(step);
  }

  #makeSeekable(track) {
    const seekTo = (event) => {
      const { left, width } = track.getBoundingClientRect();
      this.seek(Math.floor(((event.clientX - left) / width) * this.#row.steps));
    };
    track.onpointerdown = (event) => {
      track.setPointerCapture(event.pointerId);
      seekTo(event);
    };
    track.onpointermove = (event) => track.hasPointerCapture(event.pointerId) && seekTo(event);
    return track;
  }
}
