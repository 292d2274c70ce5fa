/**
 * Create an element, in hyperscript style. Strings among `children` become text nodes, never markup.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {string | Record<string, unknown>} [attributes] a class name, or attributes. A function is added as the
 * listener that its `on…` name denotes; false and null are omitted.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
	const element = document.createElement(tag);
	const entries = Object.entries(typeof attributes === "string" ? { class: attributes } : attributes);
	for (const [name, value] of entries) {
		if (typeof value === "function") element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
		else if (value === true) element.setAttribute(name, "");
		else if (value !== false && value != null) element.setAttribute(name, String(value));
	}
	return setChildren(element, children);
}

/**
 * Replace the children of `element`. Nested arrays are flattened, and falsy values are skipped.
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function setChildren(element, ...children) {
	const fragment = document.createDocumentFragment();
	/** @param {Child} child */
	function appendChild(child) {
		if (Array.isArray(child)) child.forEach(appendChild);
		else if (child) fragment.append(child);
	}
	appendChild(children);
	element.replaceChildren(fragment);
	return element;
}

/**
 * Make `children` the children of `parent` without detaching those that are in position, so focus and clicks survive.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function reconcileChildren(parent, children) {
	const retained = new Set(children);
	for (const child of [...parent.children]) {
		if (!retained.has(child)) child.remove();
	}
	for (const [index, child] of children.entries()) {
		if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
	}
}

/** @type {WeakMap<Element, string>} */
const renderedSignatures = new WeakMap();

/**
 * Replace the children of `element` with the result of `render`, unless `inputs` has the same JSON as last time.
 * @param {Element} element
 * @param {unknown} inputs
 * @param {() => Child} render
 */
export function renderIfChanged(element, inputs, render) {
	const signature = JSON.stringify(inputs ?? null);
	if (renderedSignatures.get(element) === signature) return;
	renderedSignatures.set(element, signature);
	setChildren(element, render());
}

/**
 * @param {Child} label
 * @param {(event: MouseEvent) => unknown} onClick
 * @param {Record<string, unknown>} [attributes]
 */
export function createButton(label, onClick, attributes = {}) {
	return h("button", { type: "button", class: "button", onclick: onClick, ...attributes }, label);
}

/** Return a random id for an element, a tab or a draft. */
export const generateId = () => `u${crypto.getRandomValues(new Uint32Array(2)).join("").slice(0, 12)}`;

/** Add the stylesheet at `href` to the page. A lazily imported module calls this for its own styles. @param {string} href */
export function loadStylesheet(href) {
	document.head.append(h("link", { rel: "stylesheet", href }));
}
