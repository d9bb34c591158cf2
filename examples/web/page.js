// What both halves of the page do with the document.

/** @param {string} id @returns {any} */
export const byId = (id) => document.getElementById(id);

/** @param {string} tag @param {(string | Node)[]} children */
export function create(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/** For a bar. @param {HTMLElement} element @param {number} share */
export function setShare(element, share) {
  element.style.setProperty("--share", `${100 * share}%`);
  return element;
}
