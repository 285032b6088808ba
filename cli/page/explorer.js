// The controls of the flame graph and of the table of call sites.

import { byId, element } from "page/dom.js";
import { figures, MEASURES } from "page/figures.js";
import { Flame } from "page/flame.js";
import { showSites } from "page/sites.js";
import { search, TreeNode, total, unpackStacks } from "page/tree.js";
import { percent, plural } from "page/units.js";

const unpacked = {};

function update(flame) {
  const memory = byId("device").checked ? "device" : "heap";
  unpacked[memory] ??= unpackStacks(figures[memory]);
  const measure = Number(byId("measures").querySelector(":checked").value);
  const shape = { measure, inverted: byId("inverted").checked, runtime: byId("runtime").checked };
  const text = byId("search").value.trim();
  const found = search(unpacked[memory], text);
  const whole = total(unpacked[memory], measure);
  const root = TreeNode.root(found, shape);
  flame.show(root, whole);

  const { format, meaning } = MEASURES[measure];
  const { shortened } = figures[memory];
  const share = text ? ` in stacks that match (${percent(root.value, whole)})` : "";
  const lighter = shortened > 0 ? ` The ${plural(shortened, "lightest stack")} keep only their call site.` : "";
  byId("matches").textContent = `${format(root.value)} ${meaning}${share}.${lighter}`;
}

export function showStacks() {
  const choices = MEASURES.map(({ title }, value) =>
    element("label", {}, element("input", { type: "radio", name: "measure", value, checked: value === 0 }), title),
  );
  byId("measures").append(...choices);
  byId("device-option").hidden = figures.device.ends.length === 0;

  const flame = new Flame((node) => showSites(node.stacks, node.shape));
  byId("stacks").addEventListener("input", () => update(flame));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === byId("search")) return;
    event.preventDefault();
    byId("search").focus();
  });
  update(flame);
}
