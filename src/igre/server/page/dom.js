// Describing elements, and making the page match the description. Names only ever enter as text.

export const $ = (id) => document.getElementById(id);

/**
 * An element. `props` are attributes, event handlers, `value`, a `key` that identifies it among
 * its siblings, and `made`, which is called once with the real element.
 */
export const h = (tag, props = {}, ...children) => ({ tag, props, children });

const drawn = new WeakMap(); // each node's key, and the props that it was last given

/** Make `children` the content of `parent`. Elements that stay keep their focus and pictures. */
export function draw(parent, children) {
  const old = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.key, node]));
  const nodes = keyed(children).map(([key, child]) => {
    const node = old.get(key) ?? (child.tag ? document.createElement(child.tag) : new Text());
    if (child.tag) update(node, child);
    else if (node.data !== child) node.data = child;
    drawn.set(node, { key, props: child.props });
    if (!old.delete(key)) child.props?.made?.(node);
    return node;
  });
  old.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Nested lists as one. A child that is left out keeps its place, so that no other's key moves. */
function keyed(children, path = "") {
  return children.flatMap((child, index) => {
    if (Array.isArray(child)) return keyed(child, `${path}${index}.`);
    const { key, id } = child?.props ?? {};
    return child ? [[`${child.tag} ${path} ${key ?? id ?? index}`, child]] : [];
  });
}

function update(node, { props, children }) {
  const before = drawn.get(node)?.props ?? {};
  draw(node, children);
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === "key" || name === "made") continue;
    if (name.startsWith("on")) node[name] = value || null;
    else if (name === "value" && node.matches("input, select")) {
      if (node.value !== value) node.value = value;
    } else if (value === false || value == null) node.removeAttribute(name);
    else if (value !== before[name]) node.setAttribute(name, value);
  }
}
