// All elements are created here. Strings become text nodes, so IDs and titles are never parsed as markup.

const createElementFactory = (namespace) => (tag, { style = {}, ...attributes } = {}, ...children) => {
  const element = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  element.append(...children.flat());
  return element;
};

export const html = createElementFactory("http://www.w3.org/1999/xhtml");
export const svg = createElementFactory("http://www.w3.org/2000/svg");
export const getElement = (id) => document.getElementById(id);

export const createRow = (cellTag, cells) => html("tr", {}, cells.map((cell) => html(cellTag, {}, cell)));
export const createTable = (columns, rows) =>
  html("table", {}, html("thead", {}, createRow("th", columns)), html("tbody", {}, rows));

/**
 * Makes `children` the content of the element `id`. Existing nodes are updated in place, which preserves the text
 * selection. A `data-key` attribute identifies a node whose index among its siblings may change.
 */
export function renderInto(id, ...children) {
  patchChildren(getElement(id), html("div", {}, ...children));
}

const getNodeKey = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchChildren(parent, template) {
  const nextNodes = [...template.childNodes];
  const nextKeys = new Set(nextNodes.map(getNodeKey));
  for (const node of [...parent.childNodes]) if (!nextKeys.has(getNodeKey(node))) node.remove();
  nextNodes.forEach((nextNode, index) => {
    const node = parent.childNodes[index] ?? null;
    if (node && getNodeKey(node) === getNodeKey(nextNode)) patchNode(node, nextNode);
    else parent.insertBefore(nextNode, node);
  });
  while (parent.childNodes.length > nextNodes.length) parent.lastChild.remove();
}

function patchNode(node, template) {
  if (node.isEqualNode(template)) return;
  if (node.nodeType === Node.TEXT_NODE) return replaceText(node, template.data);
  for (const name of node.getAttributeNames()) if (!template.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of template.attributes) {
    if (name === "style") node.style.cssText = value; // the Content-Security-Policy forbids setting the attribute
    else node.setAttribute(name, value);
  }
  patchChildren(node, template);
}

/** Changing a text node moves the ends of a selection inside it to offset 0, so they are restored. */
function replaceText(textNode, text) {
  const selection = getSelection();
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = selection;
  const previousLength = textNode.length;
  textNode.data = text;
  if (isCollapsed || ![anchorNode, focusNode].includes(textNode)) return;
  const adjustOffset = (node, offset) =>
    node !== textNode ? offset : offset === previousLength ? text.length : Math.min(offset, text.length);
  selection.setBaseAndExtent(
    anchorNode, adjustOffset(anchorNode, anchorOffset), focusNode, adjustOffset(focusNode, focusOffset),
  );
}
