// Controls that keep a long list quick to render: pages, and a button that shows more items.

import { createButton, h } from "../core/dom.js";

/**
 * Render the first `batchSize` of `items` into `list`, with a button that renders the next batch.
 * @template T
 * @param {HTMLElement} list @param {T[]} items @param {(item: T) => HTMLElement} renderItem @param {number} batchSize
 */
export function renderInBatches(list, items, renderItem, batchSize) {
	const moreButton = createButton("", showMore, { class: "link" });

	function appendBatch() {
		const start = list.childElementCount;
		const end = start ? start + Math.max(batchSize, start) : batchSize;
		list.append(...items.slice(start, end).map(renderItem));
		moreButton.hidden = end >= items.length;
		moreButton.textContent = `Show more (${(items.length - list.childElementCount).toLocaleString("en")} left)`;
	}

	function showMore() {
		appendBatch();
		if (!moreButton.hidden) return;
		list.tabIndex = -1; // The button that had the focus is hidden now.
		list.focus({ preventScroll: true });
	}

	appendBatch();
	return [list, moreButton];
}

/**
 * Create Previous and Next buttons for a list. They are hidden while the list has one page.
 * @param {string} pluralNoun @param {number} pageSize @param {() => unknown} onChange
 */
export function createPager(pluralNoun, pageSize, onChange) {
	let pageIndex = 0;
	const status = h("small", { class: "muted", "aria-live": "polite" });
	const previousButton = createStepButton("Previous", -1);
	const nextButton = createStepButton("Next", 1);
	const element = h("div", { class: "row pager", hidden: true }, status, previousButton, nextButton);

	/** @param {string} label @param {number} step */
	function createStepButton(label, step) {
		function changePage() {
			pageIndex += step;
			onChange();
			if (button.disabled) element.querySelector("button:enabled")?.closest("button")?.focus();
		}
		const button = createButton(label, changePage, { class: "button small", "aria-label": `${label} ${pluralNoun}` });
		return button;
	}

	/** Return the items of the current page, and update the buttons. @template T @param {T[]} items */
	function selectPage(items) {
		const lastIndex = Math.max(Math.ceil(items.length / pageSize) - 1, 0);
		pageIndex = Math.min(pageIndex, lastIndex);
		const start = pageIndex * pageSize;
		const page = items.slice(start, start + pageSize);
		const [first, last, total] = [start + 1, start + page.length, items.length].map((n) => n.toLocaleString("en"));
		const text = `${first}–${last} of ${total} ${pluralNoun}`;
		if (status.textContent !== text) status.textContent = text;
		element.hidden = lastIndex === 0;
		previousButton.disabled = pageIndex === 0;
		nextButton.disabled = pageIndex === lastIndex;
		return page;
	}

	function resetPage() {
		pageIndex = 0;
	}
	return { element, selectPage, resetPage };
}
