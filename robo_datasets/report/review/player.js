// Plays the chosen episode. While it plays, the video is the clock; while it is paused, the frame is.
"use strict";

const LATE_FRAME_MILLISECONDS = 120; // on a busy machine, a seek may end before its frame is there

class Player {
  #video = byId("video");
  #row = null;
  #steps = null; // until the row's details have loaded
  #waiting = [];
  #frame = 0;
  #isPlaying = false;
  #nextLook = 0; // at the video, while it plays
  #seeks = 0;
  #listeners = [];

  constructor() {
    byId("play").onclick = () => this.toggle();
    byId("speed").oninput = () => this.changeSpeed(0);
    // The browser pauses too, as at the end or for a media key.
    this.#video.onpause = () => this.#video.paused && this.#isPlaying && this.pause();
    this.#video.onloadedmetadata = () => !this.#isPlaying && this.#showPicture();
    this.#video.onseeked = () => {
      this.#drawStill();
      setTimeout(() => this.#drawStill(), LATE_FRAME_MILLISECONDS);
    };
  }

  get frame() {
    return this.#frame;
  }

  /** In the recording; null while nothing is shown. */
  get step() {
    return this.#steps?.of(this.#frame) ?? null;
  }

  get isPlaying() {
    return this.#isPlaying;
  }

  onFrame(listener) {
    this.#listeners.push(listener);
  }

  /** Plays it from the start. A row without a video, or null, stops the player. */
  show(row, onDetails) {
    [this.#row, this.#steps, this.#waiting, this.#frame] = [row?.stem ? row : null, null, [], 0];
    this.#setPlaying(false);
    this.#video.pause();
    if (!this.#row) return;
    this.#video.src = `${row.stem}.mp4`;
    this.#play();
    // A script, which sets `details`, is the one kind of data that a page may load from a folder.
    const script = Object.assign(document.createElement("script"), { src: `${row.stem}.js` });
    script.onload = () => {
      if (row !== this.#row) return;
      this.#steps = new Steps(row, window.details.recorded);
      onDetails(window.details, this.#steps);
      this.#setFrame(this.#frame);
      for (const use of this.#waiting.splice(0)) use(row, this.#steps);
    };
    script.onerror = () => {
      if (row === this.#row) byId("lanes").replaceChildren(`${row.stem}.js is missing; run the review command again`);
    };
    document.head.appendChild(script).remove();
  }

  /** Calls `use` with the row and its steps, unless another row is chosen before they are known. */
  whenReady(use) {
    if (this.#steps) use(this.#row, this.#steps);
    else if (this.#row) this.#waiting.push(use);
  }

  toggle() {
    if (this.#isPlaying) return this.pause();
    if (!this.#row) return;
    if (this.#frame === this.#row.steps - 1) this.seek(0);
    this.#play();
  }

  pause() {
    this.seek(this.#video.ended ? Infinity : this.#frame);
  }

  seek(frame) {
    if (!this.#row) return;
    this.#setPlaying(false);
    this.#video.pause();
    this.#setFrame(clamped(frame, 0, this.#row.steps - 1));
    this.#showPicture();
  }

  seekStep(step) {
    this.whenReady((_row, steps) => this.seek(steps.frameFrom(step)));
  }

  changeSpeed(by) {
    const select = byId("speed");
    select.selectedIndex = clamped(select.selectedIndex + by, 0, select.length - 1);
    this.#video.playbackRate = this.#video.defaultPlaybackRate = Number(select.value);
  }

  // A video plays at some rate even if the data's is unknown, and keeps that when the data's is corrected.
  get #rate() {
    return this.#row.steps / this.#video.duration || 1;
  }

  get #frameOfVideo() {
    return Math.min(this.#row.steps - 1, Math.floor(this.#video.currentTime * this.#rate + 1e-3));
  }

  /** A video that merely pauses may stand a frame or two from its clock. The middle of a frame is safe from rounding. */
  #showPicture() {
    if (!this.#row || !this.#video.readyState) return;
    // Chromium may skip a seek to the time of the last one, though it has played on since.
    const within = this.#seeks++ % 2 ? 0.4 : 0.6;
    this.#video.currentTime = (this.#frame + within) / this.#rate;
  }

  /** After a seek that follows a pause at once, Chromium may leave the older frame on the screen. A copy is right. */
  #drawStill() {
    if (this.#isPlaying || this.#video.seeking || !this.#video.videoWidth) return;
    const still = Object.assign(byId("still"), { width: this.#video.videoWidth, height: this.#video.videoHeight, hidden: false });
    still.getContext("2d").drawImage(this.#video, 0, 0);
  }

  #play() {
    byId("still").hidden = true;
    this.#setPlaying(true);
    this.#video.play().catch(() => {}); // it fails when the next episode is chosen first
  }

  #setPlaying(isPlaying) {
    this.#isPlaying = isPlaying;
    byId("play").classList.toggle("playing", isPlaying);
    cancelAnimationFrame(this.#nextLook);
    if (isPlaying) this.#nextLook = requestAnimationFrame(() => this.#followVideo());
  }

  #followVideo() {
    this.#nextLook = requestAnimationFrame(() => this.#followVideo());
    if (this.#frameOfVideo !== this.#frame) this.#setFrame(this.#frameOfVideo);
  }

  #setFrame(frame) {
    this.#frame = frame;
    if (!this.#steps) return;
    byId("step").textContent = `step ${this.step}` + (review.fps ? ` · ${(frame / review.fps).toFixed(1)} s` : "");
    for (const listener of this.#listeners) listener(frame);
  }
}
