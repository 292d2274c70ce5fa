// A table that is one tab stop, in which the arrow keys move between cells. Updates keep the focus.

import { h, loadStylesheet, reconcileChildren, renderIfChanged } from "../core/dom.js";

/**
 * @typedef {object} GridCell
 * @property {string} key identifies the cell's column
 * @property {unknown} inputs the cell is rendered again when the JSON of this value changes
 * @property {() => Child} render
 */

/** @typedef {{key: string, cells: GridCell[]}} GridRow */

const CONTROL_SELECTOR = "button, a, input";
/** The row offset and the column offset of each key. @type {Record<string, number[]>} */
const KEY_OFFSETS = {
	ArrowUp: [-1, 0],
	ArrowDown: [1, 0],
	ArrowLeft: [0, -1],
	ArrowRight: [0, 1],
	PageUp: [-10, 0],
	PageDown: [10, 0],
	Home: [0, -Infinity],
	End: [0, Infinity],
};

loadStylesheet("ui/css/data-grid.css");

/** Return the controls in `cell`, or the cell itself if it has none. @param {HTMLElement} cell */
function listFocusTargets(cell) {
	const controls = /** @type {HTMLElement[]} */ ([...cell.querySelectorAll(CONTROL_SELECTOR)]);
	return controls.length ? controls : [cell];
}

/** @param {number} index @param {number} length */
const clampIndex = (index, length) => Math.max(0, Math.min(index, length - 1));

/** Create an empty grid. The first cell of each row is that row's header. @param {string} label */
export function createDataGrid(label) {
	const head = h("thead");
	const body = h("tbody");
	const table = h("table", { role: "grid", "aria-label": label, onkeydown: handleKey, onfocusin: handleFocus });
	table.append(head, body);
	/** The cell whose controls are in the tab order. @type {HTMLTableCellElement | null} */
	let activeCell = null;

	function updateTabOrder() {
		if (!activeCell || !table.contains(activeCell)) activeCell = body.querySelector("th") ?? head.querySelector("th");
		for (const row of table.rows) {
			for (const cell of row.cells) {
				const targets = listFocusTargets(cell);
				if (targets[0] !== cell) cell.removeAttribute("tabindex");
				for (const target of targets) target.tabIndex = cell === activeCell ? 0 : -1;
			}
		}
	}

	/** @param {FocusEvent} event */
	function handleFocus({ target }) {
		activeCell = /** @type {Element} */ (target).closest("th, td");
		updateTabOrder();
	}

	/** @param {KeyboardEvent} event */
	function handleKey(event) {
		if (!activeCell || !Object.hasOwn(KEY_OFFSETS, event.key) || event.altKey || event.metaKey) return;
		event.preventDefault();
		const [rowOffset, columnOffset] = KEY_OFFSETS[event.key];
		const { rowIndex } = /** @type {HTMLTableRowElement} */ (activeCell.parentElement);
		const { cells } = table.rows[clampIndex(rowIndex + rowOffset, table.rows.length)];
		listFocusTargets(cells[clampIndex(activeCell.cellIndex + columnOffset, cells.length)])[0].focus();
	}

	/** @param {HTMLTableSectionElement} section @param {GridRow[]} rows */
	function updateSection(section, rows) {
		const rowElements = reuseChildren(section, rows, () => h("tr"));
		for (const [rowIndex, { cells }] of rows.entries()) {
			const cellElements = reuseChildren(rowElements[rowIndex], cells, (index) => {
				if (section === head) return h("th", { scope: "col" });
				return index === 0 ? h("th", { scope: "row" }) : h("td");
			});
			for (const [index, { inputs, render }] of cells.entries()) renderIfChanged(cellElements[index], inputs, render);
		}
	}

	/** @param {GridCell[]} headerCells @param {GridRow[]} rows */
	function setRows(headerCells, rows) {
		const hadFocus = table.contains(document.activeElement);
		updateSection(head, [{ key: "", cells: headerCells }]);
		updateSection(body, rows);
		updateTabOrder();
		if (hadFocus && !table.contains(document.activeElement)) focusActiveCell();
	}

	function focusActiveCell() {
		if (activeCell) listFocusTargets(activeCell)[0].focus();
	}

	return { element: h("div", "data-grid", table), setRows, focusActiveCell };
}

/**
 * Give `parent` one child for each of `items`, and return the children. An existing child with the same key is kept.
 * @param {HTMLElement} parent @param {{key: string}[]} items @param {(index: number) => HTMLElement} createChild
 */
function reuseChildren(parent, items, createChild) {
	const existingChildren = /** @type {HTMLElement[]} */ ([...parent.children]);
	const childrenByKey = new Map(existingChildren.map((child) => [child.dataset.key, child]));
	const children = items.map(({ key }, index) => {
		const child = childrenByKey.get(key) ?? createChild(index);
		child.dataset.key = key;
		return child;
	});
	reconcileChildren(parent, children);
	return children;
}
