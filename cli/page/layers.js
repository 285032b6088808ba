// Splits a chart of live memory among the call sites that matter in a range of time.

import { label } from "page/symbols.js";

/** As many as there are colours that can be told apart. */
const LAYERS = 8;

/** The colour that each call site had last, so that it keeps it from one range to the next. */
const colours = new Map();

function giveColours(sites) {
  const free = new Set(Array.from({ length: LAYERS }, (_, index) => index));
  for (const { symbol } of sites.filter(({ symbol }) => !free.delete(colours.get(symbol.site)))) {
    const [colour] = free;
    free.delete(colour);
    colours.set(symbol.site, colour);
  }
}

const greatest = (sites, value) => sites.filter((site) => value(site) > 0).sort((a, b) => value(b) - value(a));

/** The series of a chart. Half the layers go to the sites that rose most, which may hold little. */
export function layersOf(ledger, stacks, range) {
  const numbers = new Map();
  const symbols = [];
  const siteOf = ({ node }) => {
    const symbol = stacks.siteOf(node);
    if (!numbers.has(symbol.site)) numbers.set(symbol.site, symbols.push(symbol) - 1);
    return numbers.get(symbol.site);
  };
  const siteOfKey = ledger.keys.map(siteOf);
  const extents = ledger.extents((_, key) => siteOfKey[key], symbols.length, range);
  const sites = extents.map((extent, number) => ({ ...extent, number, symbol: symbols[number] }));

  const risers = greatest(sites, ({ most, start }) => most - start).slice(0, LAYERS / 2);
  const shown = [...new Set([...risers, ...greatest(sites, ({ most }) => most)])].slice(0, LAYERS);

  const layerOf = new Map(shown.map(({ number }, layer) => [number, layer]));
  const levels = ledger.levels((_, key) => layerOf.get(siteOfKey[key]) ?? shown.length, shown.length + 1);
  for (const [layer, site] of shown.entries()) {
    site.values = levels[layer];
    site.area = site.values.subarray(range.first, range.end).reduce((sum, value) => sum + value);
  }
  // What is there for long lies lowest, so that spikes and growth show on a level base.
  shown.sort((left, right) => right.area - left.area);
  giveColours(shown);
  const series = shown.map(({ symbol, start, end, values }) => ({
    id: symbol.site,
    label: label(symbol),
    colour: `layer-${colours.get(symbol.site)}`,
    values,
    change: end - start,
  }));
  const others = sites.filter(({ number, most }) => most > 0 && !layerOf.has(number));
  const change = others.reduce((sum, { start, end }) => sum + end - start, 0);
  const rest = { id: "rest", label: "other call sites", colour: "rest", values: levels.at(-1), change };
  return others.length > 0 ? [...series, rest] : series;
}
