// Elements are made here alone, and a string always becomes a text node.

const isShown = (child) => child !== null && child !== undefined && child !== false;

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isShown));
  return element;
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Gives a function that draws data into the element, unless it is what was drawn last: a refresh
// that brings no news must not take the focus or a selection away.
export function drawer(element, draw) {
  let drawn;
  return (data) => {
    const text = JSON.stringify(data);
    if (text !== drawn) fill(element, draw(data));
    drawn = text;
  };
}

// The same for a list: the element of an item that has not changed stays where it is.
export function listDrawer(element, draw) {
  let drawn = new Map();
  return (items) => {
    const next = new Map();
    for (const item of items) {
      let key = JSON.stringify(item);
      while (next.has(key)) key += " ";
      next.set(key, drawn.get(key) ?? draw(item));
    }
    for (const [key, child] of drawn) if (!next.has(key)) child.remove();
    let place = element.firstChild;
    for (const child of next.values()) {
      if (child === place) place = place.nextSibling;
      else element.insertBefore(child, place);
    }
    drawn = next;
  };
}
