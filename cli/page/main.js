// Shows what the address asks for: a view, a range of its time, and stacks weighed and searched.

import { allChosen, choose, chosen, correct, onChoice, startWith } from "page/address.js";
import { setUpBuffers, showBuffers } from "page/buffers.js";
import { byId, remembered } from "page/dom.js";
import { setUpStacks, showStacks } from "page/explorer.js";
import { figures, loadView } from "page/figures.js";
import { showMappers } from "page/mappers.js";
import { setUpViews, showProcesses } from "page/processes.js";
import { setUpRange, showRange, TimeRange } from "page/range.js";
import { showSizes } from "page/sizes.js";
import { Stacks } from "page/stacks.js";
import { showSummary } from "page/summary.js";
import { setUpTimeline, showTimeline } from "page/timeline.js";
import { setExact } from "page/units.js";

const links = [...document.querySelectorAll("nav button")];

function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  byId("theme").ariaPressed = String(dark);
  document.dispatchEvent(new Event("theme"));
}

function setUpHeader() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.addEventListener("change", () => setDark(system.matches));
  byId("theme").addEventListener("click", () => setDark(byId("theme").ariaPressed === "false"));
  setDark(system.matches);
  byId("exact").addEventListener("click", () => choose({ exact: !chosen("exact") }));
  // A link would put the section's name in the address, in place of the reader's choices.
  for (const link of links) {
    link.addEventListener("click", () => {
      byId(link.value).scrollIntoView();
      byId(link.value).focus({ preventScroll: true });
    });
  }
}

const showView = remembered((view, exact) => {
  setExact(exact !== "");
  document.body.classList.toggle("exact", exact !== "");
  byId("exact").ariaPressed = String(exact !== "");
  byId("view").value = view.id;
  const holds = (ledger) => ledger !== undefined && !ledger.isEmpty;
  const sections = {
    processes: "processes" in view,
    timeline: [view.heap, view.device, view.mapped].some(holds),
    stacks: [view.costs, view.oldCosts ?? {}].flatMap(Object.values).some((rows) => rows.length > 0),
    sizes: holds(view.sizes),
    mappings: holds(view.mapped),
    buffers: view.buffers?.list.length > 0,
  };
  for (const link of links) for (const node of [link, byId(link.value)]) node.hidden = !sections[link.value];
  byId("nothing").hidden = sections.stacks;
  showSummary(view);
  if (sections.processes) showProcesses(view);
});

// These two are also given the choices that they depend on, so that they run again when those change.
const stacksOf = remembered((view) => new Stacks(view));

const showScene = remembered((view, stacks) => {
  const scene = { view, stacks, range: new TimeRange(view) };
  showTimeline(scene);
  if (view.steps > 0) for (const show of [showSizes, showMappers]) show(scene);
  return scene;
});

let asked = 0;

async function show() {
  const turn = ++asked;
  document.body.ariaBusy = "true";
  const view = await loadView(chosen("view"));
  if (turn !== asked) return;
  if (chosen("view") !== view.id) correct({ view: "" });
  showView(view, chosen("exact"));
  const stacks = stacksOf(view, chosen("wrappers"), allChosen("skip").join("\n"));
  const scene = showScene(view, stacks, chosen("from"), chosen("to"), chosen("exact"));
  if (view.steps > 0) showRange(scene.range);
  showStacks(scene);
  showBuffers(view.buffers, chosen("phase"), chosen("exact"));
  document.body.ariaBusy = "false";
}

for (const setUp of [setUpHeader, setUpViews, setUpRange, setUpTimeline, setUpStacks, setUpBuffers]) setUp();
if (figures.choices) startWith(figures.choices);
onChoice(show);
await show();
performance.mark("shown");
