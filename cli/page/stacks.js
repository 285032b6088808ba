// The stacks of a view, each with its call site under the reader's choice of wrappers.

import { allChosen, chosen } from "page/address.js";
import { LIGHTER, symbols } from "page/symbols.js";

/** As in the text report, the outermost wrapper and all that it calls count as the allocator. */
function findSite(frames, isWrapper) {
  const wrapped = frames.findLastIndex(isWrapper) + 1;
  const site = wrapped > 0 ? frames.findIndex((symbol, index) => index >= wrapped && !symbol.runtime) : -1;
  if (site >= 0) return { site, wrapped };
  const own = frames.findIndex((symbol) => !symbol.runtime && symbol !== LIGHTER);
  return { site: Math.max(own, 0), wrapped: 0 };
}

export class Stacks {
  #known = new Map();

  constructor(view) {
    const [skipped, showsWrappers] = [new Set(allChosen("skip")), chosen("wrappers")];
    this.tree = view.tree;
    this.isWrapper = (symbol) => (symbol.wrapper && !showsWrappers) || skipped.has(symbol.name);
  }

  /** Its `frames`, innermost first; the index of its call `site`; how many frames are `wrapped`. */
  of(end) {
    if (this.#known.has(end)) return this.#known.get(end);
    const frames = [];
    for (let node = end; node !== 0; node = this.tree.callers[node]) {
      frames.push(symbols[this.tree.symbols[node]] ?? LIGHTER);
    }
    if (frames.length === 0) frames.push(symbols[0]);
    const stack = { frames, ...findSite(frames, this.isWrapper) };
    this.#known.set(end, stack);
    return stack;
  }

  siteOf(end) {
    const { frames, site } = this.of(end);
    return frames[site];
  }

  /** Gives each row of a `node` and its `costs` its stack. */
  attach(rows) {
    return rows.map((row) => Object.assign(row, this.of(row.node)));
  }
}

/** Adds up rows that have a stack, by call site. */
export function bySite(rows) {
  const sites = new Map();
  for (const row of rows) {
    const symbol = row.frames[row.site];
    if (!sites.has(symbol.site)) sites.set(symbol.site, { symbol, rows: [], costs: row.costs.map(() => 0) });
    const site = sites.get(symbol.site);
    site.rows.push(row);
    for (let measure = 0; measure < row.costs.length; measure++) site.costs[measure] += row.costs[measure];
  }
  return [...sites.values()];
}

export const total = (rows, measure) => rows.reduce((sum, { costs }) => sum + costs[measure], 0);
