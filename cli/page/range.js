// The range of time that the whole page tells of: in steps here, and in seconds in the address.

import { choose, chosen } from "page/address.js";
import { byId, clamp } from "page/dom.js";
import { duration } from "page/units.js";

const FEWEST_STEPS = 4;

const seconds = (nanoseconds) => (nanoseconds / 1e9).toFixed(9).replace(/\.?0+$/, "");

export class TimeRange {
  /** The steps that cover the times in the address. What is no time counts as the run's start or end. */
  constructor({ step, steps }) {
    const inSteps = (name) => Math.round(Number.parseFloat(chosen(name)) * 1e9) / step;
    const [from, to] = [inSteps("from"), inSteps("to")];
    const first = Number.isNaN(from) || steps === 0 ? 0 : clamp(Math.floor(from), 0, steps - 1);
    const end = Number.isNaN(to) || steps === 0 ? steps : clamp(Math.ceil(to), first + 1, steps);
    Object.assign(this, { step, steps, first, end, length: end - first, isWhole: end - first === steps });
  }

  /** When a step begins. */
  time(index) {
    return duration(index * this.step, this.step);
  }

  /** To follow a phrase: empty for the whole run. */
  get words() {
    return this.isWhole ? "" : ` from ${this.time(this.first)} to ${this.time(this.end)}`;
  }

  zoom(wantedFirst, wantedLength, gesture) {
    const length = clamp(Math.round(wantedLength), Math.min(FEWEST_STEPS, this.steps), this.steps);
    const first = clamp(Math.round(wantedFirst), 0, this.steps - length);
    const [from, to] = [first, first + length].map((index) => length < this.steps && seconds(index * this.step));
    choose({ from, to }, gesture);
  }

  scale(factor, around, gesture) {
    this.zoom(around - (around - this.first) * factor, this.length * factor, gesture);
  }
}

export const showAll = () => choose({ from: "", to: "" });

export function setUpRange() {
  byId("whole-run").addEventListener("click", showAll);
  for (const name of ["from", "to"]) byId(name).addEventListener("change", () => choose({ [name]: byId(name).value }));
}

export function showRange(range) {
  byId("from").value = seconds(range.first * range.step);
  byId("to").value = seconds(range.end * range.step);
  // A button that is `disabled` would lose the focus.
  for (const id of ["whole-run", "zoom-out"]) byId(id).ariaDisabled = String(range.isWhole);
}
