// The readings of RSS. The recorder takes them only while the program allocates, so they have gaps.
//
// A reading is its step, its bytes, and whether a gap came before it.

import { colour } from "page/dom.js";

/** Those in the range, and the one on either side of it. */
function around(readings, { first, end }) {
  const before = readings.findLastIndex(([step]) => step < first);
  const after = readings.findIndex(([step]) => step >= end);
  return readings.slice(Math.max(before, 0), after < 0 ? undefined : after + 1);
}

export const highestResident = (readings, range) => Math.max(0, ...around(readings, range).map(([, bytes]) => bytes));

/** The bytes at a step, or null where RSS was not being read. */
export function residentAt(readings, wanted) {
  const index = readings.findLastIndex(([step]) => step <= wanted);
  if (index < 0) return null;
  const [[step, bytes], next] = [readings[index], readings[index + 1]];
  return step === wanted || (next && !next[2]) ? bytes : null;
}

/** A line through the highest reading of each bar, which is dotted across a gap. */
export function drawResident(plot, { readings, apart }, range, bars) {
  const { ctx: context, bbox: box } = plot;
  const points = [];
  for (const [step, bytes, afterGap] of around(readings, range)) {
    const bar = Math.floor(((step + 0.5 - range.first) * bars) / range.length);
    const last = points.at(-1);
    if (last?.bar === bar) last.bytes = Math.max(last.bytes, bytes);
    else points.push({ bar, bytes, afterGap: !last || (afterGap && bar > last.bar + 1) });
  }
  const unit = devicePixelRatio;
  const [known, guessed] = [new Path2D(), new Path2D()];
  for (const [index, { bar, bytes, afterGap }] of points.entries()) {
    const [x, y] = [box.left + ((bar + 0.5) * box.width) / bars, plot.valToPos(bytes, apart ? "apart" : "y", true)];
    guessed[afterGap && index > 0 ? "lineTo" : "moveTo"](x, y);
    // A reading between two gaps is a dot.
    if (afterGap) known.moveTo(x - unit / 2, y);
    known.lineTo(x, y);
  }
  context.save();
  context.beginPath();
  context.rect(box.left, box.top, box.width, box.height);
  context.clip();
  Object.assign(context, { strokeStyle: colour("text"), lineWidth: 1.5 * unit, lineCap: "round", lineJoin: "round" });
  context.stroke(known);
  Object.assign(context, { lineWidth: unit, lineCap: "butt" });
  context.setLineDash([unit, 3 * unit]);
  context.stroke(guessed);
  context.restore();
}
