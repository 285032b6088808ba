// The functions, files and lines that stacks are made of, and how they are written.

import { element } from "page/dom.js";
import { figures } from "page/figures.js";

const { texts } = figures.names;
const functions = new Map();

export const symbols = figures.names.symbols.map(([name, file, line, module, inlined, runtime, wrapper]) => {
  const identity = `${name} ${module}`;
  if (!functions.has(identity)) functions.set(identity, functions.size);
  return {
    name: texts[name].startsWith("0x") && module ? `${texts[module]}+${texts[name]}` : texts[name] || "[unknown]",
    file: texts[file],
    line,
    module: texts[module],
    inlined,
    runtime,
    wrapper,
    // The flame graph has one box for all the lines of a function.
    function: functions.get(identity),
    // A line is one call site, whether or not its function was inlined.
    site: `${name} ${file} ${line} ${module}`,
  };
});

/** Stands for the callers of the stacks that the command shortened. */
export const LIGHTER = { name: "[lighter stacks]", file: "", module: "", function: -1, site: "lighter" };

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

function place(symbol) {
  if (symbol.name.startsWith(`${symbol.module}+`)) return "";
  return symbol.file ? symbol.file.split("/").pop() + lineOf(symbol) : symbol.module;
}

export function describe(symbol) {
  const at = symbol.file && ` at ${symbol.file}${lineOf(symbol)}`;
  return `${symbol.name}${symbol.inlined ? " (inlined)" : ""}${at}${symbol.module && ` in ${symbol.module}`}`;
}

export function label(symbol) {
  const parts = [shortName(symbol), " ", element("span", { className: "place" }, place(symbol))];
  return element("span", { className: "symbol", title: describe(symbol) }, ...parts);
}

const plain = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();

function holdsInOrder(text, parts) {
  let position = 0;
  return parts.every((part) => {
    const found = text.indexOf(part, position);
    position = found + part.length;
    return found >= 0;
  });
}

/** Sets `matches` on each symbol that has the text, in full or as shown. An ellipsis stands for any text. */
export function markMatches(text) {
  const parts = plain(text).split("…").filter(Boolean);
  for (const symbol of [...symbols, LIGHTER]) {
    if (parts.length > 0) symbol.searched ??= [describe(symbol), `${shortName(symbol)} ${place(symbol)}`].map(plain);
    symbol.matches = parts.length > 0 && symbol.searched.some((form) => holdsInOrder(form, parts));
  }
}
