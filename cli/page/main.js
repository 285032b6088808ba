// Sets the theme, and fills each section of the page.

import { showBuffers } from "page/buffers.js";
import { byId } from "page/dom.js";
import { showStacks } from "page/explorer.js";
import { showSizes } from "page/sizes.js";
import { showSummary } from "page/summary.js";
import { showMappings, showMemory, showRate } from "page/timeline.js";

function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  byId("theme").ariaPressed = String(dark);
  document.dispatchEvent(new Event("theme"));
}

const system = matchMedia("(prefers-color-scheme: dark)");
system.addEventListener("change", () => setDark(system.matches));
byId("theme").addEventListener("click", () => setDark(byId("theme").ariaPressed === "false"));
setDark(system.matches);

showSummary();
showMemory();
showRate();
showStacks();
showSizes();
showMappings();
showBuffers();
performance.mark("shown");
