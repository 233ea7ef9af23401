// xterm.js, made to work under the console's content security policy.

import { FitAddon } from "../third_party/addon-fit.mjs";
import { Terminal } from "../third_party/xterm.mjs";

/**
 * xterm.js writes style elements and attributes, which the policy forbids. Until the
 * signal, each becomes the same rules by way of the CSS object model.
 * @param {AbortSignal} signal
 */
function divertInlineStyles(signal) {
  const make = (/** @type {string} */ tag) => Document.prototype.createElement.call(document, tag);
  /** @param {string} tag */
  function createElement(tag) {
    if (tag === "style") {
      const sheet = new CSSStyleSheet();
      document.adoptedStyleSheets.push(sheet);
      return Object.defineProperty(make("template"), "textContent", { set: (rules) => sheet.replaceSync(rules) });
    }
    const element = make(tag);
    element.setAttribute = (name, value) => (name === "style" ? void (element.style.cssText = value) : Element.prototype.setAttribute.call(element, name, value));
    return element;
  }
  // Its option for another document doesn't reach all of its parts.
  Object.defineProperty(document, "createElement", { value: createElement, configurable: true });
  signal.addEventListener("abort", () => {
    Reflect.deleteProperty(document, "createElement");
    document.adoptedStyleSheets = [];
  });
}

/**
 * Returns a terminal that fills an element, until the signal.
 * @param {HTMLElement} screen
 * @param {AbortSignal} signal
 */
export function openEmulator(screen, signal) {
  divertInlineStyles(signal);
  const emulator = new Terminal({
    fontFamily: getComputedStyle(document.documentElement).getPropertyValue("--mono"),
    fontSize: 14,
    screenReaderMode: true,
    theme: { background: "#11161c", foreground: "#e3e8ee" },
    // A sandbox may print a link, and it must lead nowhere.
    linkHandler: { activate() {} },
  });
  const fit = new FitAddon();
  emulator.loadAddon(fit);
  emulator.attachCustomKeyEventHandler((event) => !(event.key === "Tab" && event.shiftKey));
  emulator.open(screen);
  fit.fit();
  const sizes = new ResizeObserver(() => fit.fit());
  sizes.observe(screen);
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    emulator.dispose();
  });
  return emulator;
}
