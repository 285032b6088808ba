// The controls of the flame graph and of the table of call sites.

import { allChosen, choose, chosen, correct } from "page/address.js";
import { byId, element, remembered } from "page/dom.js";
import { Flame } from "page/flame.js";
import { describeWeight, GREW, indexOfMeasure, measuresOf, PEAK, weigh } from "page/measures.js";
import { showSites } from "page/sites.js";
import { total } from "page/stacks.js";
import { LIGHTER, markMatches, symbols } from "page/symbols.js";
import { TreeNode } from "page/tree.js";
import { percent } from "page/units.js";

/** Checkboxes, each with a choice of the same name. */
const FLAGS = ["device", "inverted", "runtime", "wrappers"];

let flame;

export function setUpStacks() {
  flame = new Flame((node) => choose({ zoom: node.path }));
  // A click on the measure that was picked for the reader makes it their own choice.
  byId("measures").addEventListener("click", ({ target }) => target.value && choose({ measure: target.value }));
  for (const flag of FLAGS) {
    // These two make another tree, in which the path to the zoomed box means nothing.
    const unzoom = flag === "inverted" || flag === "runtime" ? { zoom: "" } : {};
    byId(flag).addEventListener("change", () => choose({ [flag]: byId(flag).checked, ...unzoom }));
  }
  byId("wrappers").parentNode.hidden = !symbols.some(({ wrapper }) => wrapper);
  byId("search").addEventListener("input", () => choose({ search: byId("search").value }, "typing"));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === byId("search")) return;
    event.preventDefault();
    byId("search").focus();
  });
}

/** Rows of a `node` and its `costs`. For two runs those are the change from its `old` costs. */
function changes(costs, oldCosts) {
  const rows = new Map(costs.map(([node, now]) => [node, { node, costs: now }]));
  for (const [node, old] of oldCosts ?? []) {
    const now = rows.get(node)?.costs;
    rows.set(node, { node, old, costs: old.map((before, measure) => (now?.[measure] ?? 0) - before) });
  }
  return [...rows.values()];
}

const rowsOf = remembered(({ view, range, stacks }, memory) =>
  stacks.attach(range.isWhole ? changes(view.costs[memory], view.oldCosts?.[memory]) : view[memory].costs(range)),
);

const treeOf = remembered((rows, measure, text, inverted, runtime) => {
  markMatches(text);
  const found = text ? rows.filter(({ frames }) => frames.some((symbol) => symbol.matches)) : rows;
  return TreeNode.root(found, { measure, inverted, runtime });
});

const measuresIn = remembered(measuresOf);

/** A range that keeps most of what it rises by is about growth, and any other about its peak. */
function likeliestMeasure({ view, range }, memory, rows) {
  if (range.isWhole) return PEAK;
  const [{ start }] = view[memory].extents(() => 0, 1, range);
  const grown = total(rows, GREW);
  return grown > 0 && 2 * grown >= total(rows, PEAK) - start ? GREW : PEAK;
}

/** Grew and Leaked take each other's place as a range comes and goes, unless that would show nothing. */
function chosenMeasure(measures, rows) {
  const measure = measures[indexOfMeasure(chosen("measure"))];
  if (measure?.id === chosen("measure")) return measure;
  const substitute = measure && weigh(rows, measure).width > 0 ? measure : undefined;
  correct({ measure: substitute?.id });
  return substitute;
}

function showControls(measures, index) {
  const choices = byId("measures");
  for (const { id, title, index: position } of measures) {
    if (!choices.children[position]) {
      choices.append(
        element("label", {}, element("input", { type: "radio", name: "measure", autocomplete: "off" }), ""),
      );
    }
    const [input, text] = choices.children[position].childNodes;
    Object.assign(input, { value: id, checked: position === index });
    text.data = title;
  }
  while (choices.children.length > measures.length) choices.lastElementChild.remove();
  for (const flag of FLAGS) byId(flag).checked = chosen(flag) !== "";
  if (byId("search").value !== chosen("search")) byId("search").value = chosen("search");

  const skipped = allChosen("skip");
  const undo = (name) => {
    const onclick = () => {
      byId("flame").focus({ preventScroll: true });
      choose({ skip: skipped.filter((other) => other !== name) });
    };
    return element("button", { type: "button", ariaLabel: `Stop skipping ${name}`, onclick }, `${name} ×`);
  };
  byId("skipped").hidden = skipped.length === 0;
  byId("skipped").replaceChildren("Charged to their callers:", ...skipped.map(undo));
}

function sentence(root, whole, rows, range) {
  const { measure } = root.shape;
  const share = measure.compares ? "" : ` (${percent(root.width, whole)})`;
  const found = chosen("search").trim() ? ` in stacks that match${share}` : "";
  const sentences = [`${describeWeight(root, measure)}${range.words}${found}.`];
  if (!measure.compares && root.net < root.width) {
    sentences.push(`Other stacks shrank by ${measure.unit(root.width - root.net)}.`);
  }
  const lighter = weigh(
    rows.filter(({ frames }) => frames.at(-1) === LIGHTER),
    measure,
  );
  if (lighter.width > 0) sentences.push(`Lighter stacks, ${percent(lighter.width, whole)} of all, lack their callers.`);
  return sentences.join(" ");
}

export function showStacks(scene) {
  const has = (memory) => scene.view.costs[memory].length > 0 || scene.view.oldCosts?.[memory].length > 0;
  const memory = has("device") && (chosen("device") || !has("heap")) ? "device" : "heap";
  const [rows, measures] = [rowsOf(scene, memory), measuresIn(scene)];
  const measure = chosenMeasure(measures, rows) ?? measures[likeliestMeasure(scene, memory, rows)];
  showControls(measures, measure.index);
  Object.assign(byId("device"), { checked: memory === "device", disabled: !has("heap") });
  byId("device").parentNode.hidden = !has("device");
  byId("change-key").hidden = !measure.compares;

  const root = treeOf(rows, measure, chosen("search").trim(), chosen("inverted") !== "", chosen("runtime") !== "");
  const [zoomed, whole] = [root.follow(chosen("zoom")), weigh(rows, measure).width];
  byId("matches").textContent = sentence(root, whole, rows, scene.range);
  flame.show(root, zoomed, whole);
  showSites(zoomed.stacks, root.shape, measures);
}
