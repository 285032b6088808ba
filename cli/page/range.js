// The range of time that the whole page tells of: in steps here, and in seconds in the address.

import { choose, chosen } from "page/address.js";
import { byId, clamp } from "page/dom.js";
import { duration } from "page/units.js";

const FEWEST_STEPS = 4;

const seconds = (nanoseconds) => (nanoseconds / 1e9).toFixed(9).replace(/\.?0+$/, "");

/** Why these nanoseconds are no range of a run of that `length`, or else an empty text. */
function faultOf(from, to, length) {
  if (Number.isNaN(from) || Number.isNaN(to)) return "A time must be a number of seconds.";
  if (from >= length) return `The range begins after the run, which ends at ${seconds(length)} s.`;
  return to > Math.max(from, 0) ? "" : "The range must end after it begins.";
}

export class TimeRange {
  /** The steps that cover the times in the address. If those have a `fault`, it is the whole run. */
  constructor({ step, steps }) {
    const time = (name, otherwise) => (chosen(name) ? Math.round(Number(chosen(name)) * 1e9) : otherwise);
    const [from, to] = [time("from", 0), time("to", Infinity)];
    const fault = steps === 0 ? "" : faultOf(from, to, step * steps);
    const first = fault || steps === 0 ? 0 : clamp(Math.floor(from / step), 0, steps - 1);
    const end = fault || steps === 0 ? steps : clamp(Math.ceil(to / step), first + 1, steps);
    Object.assign(this, { step, steps, fault, first, end, length: end - first, isWhole: end - first === steps });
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
  // Faulty times stay, since the reader may be about to type the other one.
  for (const [name, index] of Object.entries({ from: range.first, to: range.end })) {
    byId(name).value = (range.fault && chosen(name)) || seconds(index * range.step);
  }
  byId("range-fault").textContent = range.fault && `${range.fault} The whole run is shown.`;
  // A button that is `disabled` would lose the focus.
  byId("whole-run").ariaDisabled = String(range.isWhole && !range.fault);
  byId("zoom-out").ariaDisabled = String(range.isWhole);
}
