// What the command wrote into the page. Each of its views is unpacked when it is first chosen.

import { byId } from "page/dom.js";
import { Ledger } from "page/ledger.js";

export const figures = JSON.parse(byId("figures").textContent);

async function unpack({ id, packed }) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const [view, ledgers] = await new Response(stream).json();
  for (const [name, columns] of Object.entries(ledgers)) view[name] = new Ledger(columns);
  return Object.assign(view, { id, steps: view.heap?.steps ?? 0 });
}

/** The view with this id, or else the first. One that compares two runs has no `steps`. */
export function loadView(id) {
  const entry = figures.views.find((view) => view.id === id) ?? figures.views[0];
  entry.unpacked ??= unpack(entry);
  return entry.unpacked;
}
