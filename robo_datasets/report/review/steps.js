// A frame is a place in a row's video and plots. A step counts in the recording, before any trim or resampling.
"use strict";

class Steps {
  #recorded;

  /** `recorded` has the step of each frame. It is null where a function has made the steps anew. */
  constructor(row, recorded) {
    this.frames = row.steps;
    this.#recorded = recorded ?? Array.from({ length: row.steps }, (_, frame) => frame);
    /** The steps that a cut may keep, or null if the row cannot be cut. */
    this.whole = row.cuttable && { start: row.cuttable[0], end: row.cuttable[1] };
  }

  of(frame) {
    return this.#recorded[clamped(frame, 0, this.frames - 1)];
  }

  /** The first frame of that step or a later one; `frames` if there is none. */
  frameFrom(step) {
    let [low, high] = [0, this.frames];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#recorded[middle] < step) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** Where a range must start in order to begin with this frame. */
  startAt(frame) {
    return frame === 0 ? this.whole.start : this.of(frame);
  }

  /** Where a range must end in order to have this frame last. */
  endAfter(frame) {
    const next = this.frameFrom(this.of(frame) + 1);
    return next === this.frames ? this.whole.end : this.of(next);
  }
}
