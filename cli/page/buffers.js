// The section of named buffers, with a heat map for each.

import { choose } from "page/address.js";
import { byId, element, onThemeChange, onWidthChange, remembered, swatch } from "page/dom.js";
import { ACCESSES, HeatMap } from "page/heatmap.js";
import { plural } from "page/units.js";

const DRAWN_AT_ONCE = 3;
const MOST_PHASE_NAMES = 10000;

/** By their elements. */
let maps = new Map();
/** Maps far from the window wait, so that many large ones do not hold the page up. */
const observer = new IntersectionObserver(drawThoseNear, { rootMargin: "100%" });

function drawThoseNear(entries) {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    observer.unobserve(target);
    maps.get(target)?.draw();
  }
}

function redraw() {
  observer.disconnect();
  for (const [index, map] of [...maps.values()].entries()) {
    if (index < DRAWN_AT_ONCE) map.draw();
    else observer.observe(map.node);
  }
}

export function setUpBuffers() {
  byId("phase").addEventListener("change", () => choose({ phase: byId("phase").value }));
  onThemeChange(redraw);
  onWidthChange(byId("heat-maps"), redraw);
}

function showKey(list) {
  const accesses = ACCESSES.filter((name) => list.some(({ tracks }) => tracks[name]));
  const key = [...accesses.flatMap((access) => [swatch(access), ` ${access} `]), swatch("grid"), " no use seen "];
  if ([...maps.values()].some(({ sharedPages }) => sharedPages.length > 0)) {
    key.push(element("span", { className: "swatch shared" }), " shared");
  }
  byId("buffer-key").replaceChildren(...key);
}

const makeMaps = remembered((buffers) => {
  const { phases, list, leftOut } = buffers ?? { phases: [], list: [] };
  const names = [...new Set(phases.map(({ name }) => name))].filter(Boolean).slice(0, MOST_PHASE_NAMES);
  byId("phase").replaceChildren(new Option("All phases", ""), ...names.map((name) => new Option(name, name)));
  maps = new Map(list.map((buffer) => new HeatMap(buffer, phases)).map((map) => [map.node, map]));
  showKey(list);
  byId("heat-maps").replaceChildren(...maps.keys());
  if (leftOut > 0) {
    const text = `${plural(leftOut, "smaller buffer")} not shown. "tapmalloc export --format buffers" has them all.`;
    byId("heat-maps").append(element("p", { className: "place" }, text));
  }
  return names;
});

/** The maps keep their zoom from one phase to another. `exact` is the choice of how to write bytes. */
export const showBuffers = remembered((buffers, wantedPhase, exact) => {
  const phaseName = makeMaps(buffers, exact).includes(wantedPhase) ? wantedPhase : "";
  byId("phase").value = phaseName;
  for (const map of maps.values()) map.phaseName = phaseName;
  redraw();
});
