// What the command wrote into the page, with its symbols unpacked.

import { byId, element } from "page/dom.js";
import { bytes, count } from "page/units.js";

export const figures = JSON.parse(byId("figures").textContent);

/** In the order of a stack's costs. */
export const MEASURES = [
  { title: "Peak", format: bytes, meaning: "live at the peak" },
  { title: "Leaked", format: bytes, meaning: "live at the end" },
  { title: "Allocated", format: bytes, meaning: "allocated in all" },
  { title: "Calls", format: count, meaning: "allocations" },
  { title: "Temporary", format: count, meaning: "temporary allocations" },
];

const { texts } = figures.names;

export const symbols = figures.names.symbols.map(([name, file, line, module, inlined, runtime]) => ({
  name: texts[name].startsWith("0x") && module ? `${texts[module]}+${texts[name]}` : texts[name] || "[unknown]",
  file: texts[file],
  line,
  module: texts[module],
  inlined,
  runtime,
  // The flame graph has one box for all the lines of a function.
  function: name * texts.length + module,
  // A line is one call site, whether or not its function was inlined.
  site: `${name} ${file} ${line} ${module}`,
}));

/** Stands for the callers of the stacks that the command shortened. */
export const LIGHTER = { name: "[lighter stacks]", file: "", module: "", function: -1 };

function withoutArguments(name) {
  let [short, depth] = ["", 0];
  for (const character of name.replaceAll("::<", "<")) {
    const opens = character === "<" || character === "(";
    // Only a bracket after a name opens arguments: not that of `operator<`, nor of `<T as U>`.
    if (opens && (depth > 0 || (/\w$/.test(short) && !short.endsWith("operator")))) depth++;
    else if (depth > 0 && (character === ">" || character === ")")) depth--;
    else if (depth === 0) short += character;
  }
  return depth === 0 ? short : name;
}

/** A name less its parameters, its generic arguments and the trait in Rust's `<Type as Trait>`. */
export function shortName(symbol) {
  symbol.short ??= symbol.name.startsWith(`${symbol.module}+`)
    ? symbol.name
    : withoutArguments(symbol.name).replace(/^<([^<>]+?)( as [^<>]+)?>::/, "$1::");
  return symbol.short;
}

const lineOf = (symbol) => (symbol.line ? `:${symbol.line}` : "");

export function place(symbol) {
  return symbol.file ? symbol.file.split("/").pop() + lineOf(symbol) : symbol.module;
}

export function describe(symbol) {
  const at = symbol.file && ` at ${symbol.file}${lineOf(symbol)}`;
  return `${symbol.name}${symbol.inlined ? " (inlined)" : ""}${at}${symbol.module && ` in ${symbol.module}`}`;
}

export function label(symbol) {
  const where = symbol.name.startsWith(`${symbol.module}+`) ? "" : place(symbol);
  const parts = [shortName(symbol), " ", element("span", { className: "place" }, where)];
  return element("span", { className: "symbol", title: describe(symbol) }, ...parts);
}
