// Builds elements, and brings the page up to date. Whatever comes from the cluster goes in as text, never as markup.

/** @typedef {(event: any, element: HTMLElement) => void} Handler */
/** @typedef {Record<string, string | number | boolean | null | undefined | Handler>} Attributes */

// An element on the page outlives the drawing that made it, so its handlers are kept here and replaced by each drawing.
/** @type {WeakMap<EventTarget, Record<string, Handler>>} */
const handlers = new WeakMap();
for (const type of ["click", "change", "input", "submit", "keydown", "pointerdown", "pointermove", "pointerout"]) {
  addEventListener(type, (event) => {
    for (const target of event.composedPath()) {
      if (target instanceof HTMLElement) handlers.get(target)?.[`on${type}`]?.(event, target);
    }
  });
}

/** Asks for the view to be drawn again. */
export const redraw = () => dispatchEvent(new Event("redraw"));

/** Returns an element of index.html. @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @template {HTMLElement | SVGElement} Made
 * @param {Made} made @param {Attributes} attributes @param {Child[]} children
 */
function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null || value === false) continue;
    if (typeof value === "function") handlers.set(made, { ...handlers.get(made), [name]: value });
    // The page's policy allows styles that a script sets, but no style attribute.
    else if (name === "style") made.style.cssText = String(value);
    else made.setAttribute(name, value === true ? "" : String(value));
  }
  append(made, children);
  return made;
}

/** @param {Element} parent @param {Child} child */
function append(parent, child) {
  if (Array.isArray(child)) for (const item of child) append(parent, item);
  else if (typeof child === "number") parent.append(String(child));
  else if (child) parent.append(child);
}

/** @param {string} tag @param {Attributes} attributes @param {...Child} children */
export const element = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {...Child} children */
export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Changes only what differs, so that a refresh takes no focus, selection or scroll position.
 * @param {Element} parent @param {...Child} children */
export function show(parent, ...children) {
  patchChildren(parent, element("div", {}, children));
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element && (node.id || node.getAttribute("data-key"))) || "";

/** @param {Element} old @param {Element} fresh */
function patchChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map(keyOf));
  /** @type {Map<string, ChildNode>} */
  const keyed = new Map();
  for (const node of [...old.children].filter(keyOf)) {
    if (wanted.has(keyOf(node))) keyed.set(keyOf(node), node);
    else node.remove();
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const nextUnlessKeyed = next && !keyOf(next) ? next : null;
    const kept = keyOf(child) ? keyed.get(keyOf(child)) : nextUnlessKeyed;
    const placed = kept?.nodeName === child.nodeName ? patched(kept, child) : child;
    if (placed === next) next = next.nextSibling;
    else old.insertBefore(placed, next);
  }
  while (next) {
    const gone = next;
    next = next.nextSibling;
    gone.remove();
  }
}

/** @param {ChildNode} old @param {ChildNode} fresh */
function patched(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return old;
  }
  // The content of such an element belongs to the pointer or to the viewer's typing.
  if (old.hasAttribute("data-live") && fresh.hasAttribute("data-live")) return old;
  // What the viewer is typing stays, unless the drawing has a new value.
  const isNewValue = old instanceof HTMLSelectElement || old.getAttribute("value") !== fresh.getAttribute("value");
  const value = isField(fresh) && isNewValue ? fresh.value : null;
  patchAttributes(old, fresh);
  handlers.set(old, handlers.get(fresh) ?? {});
  patchChildren(old, fresh);
  if (isField(old) && value !== null && old.value !== value) old.value = value;
  return old;
}

/** @param {Element} node */
const isField = (node) => node instanceof HTMLSelectElement || node instanceof HTMLInputElement;

/** @param {Element} old @param {Element} fresh */
function patchAttributes(old, fresh) {
  for (const { name } of [...old.attributes]) {
    // A list that the viewer has opened stays open.
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style" && old instanceof HTMLElement) old.style.cssText = value;
    else old.setAttribute(name, value);
  }
}
