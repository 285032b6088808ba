// What the reader has chosen. It lives in the address, so that reload, Back and a pasted link work.

const listeners = [];
let choices = new URLSearchParams(location.hash.slice(1));
let lastGesture = null;

/** The text of a choice, which is empty unless it was made. */
export const chosen = (name) => choices.get(name) ?? "";
export const allChosen = (name) => choices.getAll(name);
export const onChoice = (listener) => listeners.push(listener);

/**
 * Each of `changes` is a text, a list of texts, or a flag. Changes that follow each other with the
 * same `gesture`, such as typing, are one step for Back.
 */
export function choose(changes, gesture = null) {
  if (!apply(changes)) return;
  write(gesture !== null && gesture === lastGesture);
  lastGesture = gesture;
  for (const listener of listeners) listener();
}

/** Makes the address say what is shown in place of a choice that cannot be. It is no step for Back. */
export function correct(changes) {
  if (apply(changes)) write(true);
}

/** Returns whether anything changed. */
function apply(changes) {
  const before = String(choices);
  for (const [name, value] of Object.entries(changes)) {
    choices.delete(name);
    for (const one of [value].flat().filter(Boolean)) choices.append(name, one === true ? "1" : one);
  }
  return String(choices) !== before;
}

/** The choices that hold if the address has none. */
export function startWith(defaults) {
  if (location.href.includes("#")) return;
  choices = new URLSearchParams(defaults);
  write(true);
}

function write(replace) {
  try {
    history[replace ? "replaceState" : "pushState"](null, "", `#${choices}`);
  } catch {
    // Browsers refuse while a held key changes it very often, or in a sandboxed frame. The page works on.
  }
}

addEventListener("hashchange", () => {
  [choices, lastGesture] = [new URLSearchParams(location.hash.slice(1)), null];
  for (const listener of listeners) listener();
});
