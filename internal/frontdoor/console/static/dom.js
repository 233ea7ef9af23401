// Every node of the console is made here, and a string only ever becomes text.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * Spells out the characters that could hide or reorder what a person is judging.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/**
 * Replaces an element's content.
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat().flatMap((child) => (!child ? [] : typeof child === "string" ? visible(child) : child)));
}

/**
 * Makes an element. An attribute that is false is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean>} attributes
 * @param {...(Child | Child[])} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, value === true ? "" : visible(value));
  }
  fill(element, ...children);
  return element;
}

/** @param {string} id */
export function byID(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`The page has no ${id}.`);
  return element;
}

/**
 * Returns a function that shows a list in a container. It leaves alone the element of
 * an item whose key is unchanged, so that a refresh takes no focus and no selection.
 * If the item with the focus goes, whatever takes its place gets it.
 * @template T
 * @param {Element} container
 * @param {(item: T) => string} keyOf
 * @param {(item: T) => Element} render
 * @returns {(items: T[]) => void}
 */
export function keyedList(container, keyOf, render) {
  /** @type {Map<string, Element>} */
  let shown = new Map();
  return (items) => {
    const wanted = new Map(items.map((item) => [keyOf(item), shown.get(keyOf(item)) ?? render(item)]));
    const [focus, place] = [document.activeElement, [...shown.values()].findIndex((element) => element.contains(document.activeElement))];
    for (const [key, element] of shown) {
      if (!wanted.has(key)) element.remove();
    }
    let next = container.firstElementChild;
    for (const element of wanted.values()) {
      if (element === next) next = next.nextElementSibling;
      else container.insertBefore(element, next);
    }
    shown = wanted;
    const heir = container.children[place];
    if (!focus?.isConnected && heir instanceof HTMLElement) {
      heir.tabIndex = -1;
      heir.focus({ preventScroll: true });
    }
  };
}
