// An editable combobox with list autocomplete, after the WAI-ARIA Authoring Practices pattern.

import { generateId, h, setChildren } from "../core/dom.js";
import { renderAvatar } from "./components.js";

const MAX_OPTIONS = 50;

/** How an option matches the typed text, best first. */
const RANK = { exact: 0, anyCase: 1, prefix: 2, substring: 3, description: 4, none: 5 };

/**
 * @typedef {object} ComboboxOptions
 * @property {"closed" | "open" | "free"} mode what is highlighted while typing. `closed`: the best suggestion, if any.
 * `open`: the best suggestion, or else the typed text. `free`: the typed text.
 * @property {() => Promise<FieldChoice[]>} loadChoices
 * @property {() => string} getValue the committed value, or "" if the input only adds to a list
 * @property {() => string} getPendingText typed text that is not committed
 * @property {(text: string) => void} onType
 * @property {(value: string) => void} onCommit
 * @property {(value: string) => boolean} [isChosen] whether a value is in the list already
 */

/** @param {FieldChoice} choice @param {string} text */
function rankChoice({ value, label = value, description = "" }, text) {
	if (value === text) return RANK.exact;
	const query = text.toLowerCase();
	const names = [value.toLowerCase(), label.toLowerCase()];
	if (names.includes(query)) return RANK.anyCase;
	if (names.some((name) => name.startsWith(query))) return RANK.prefix;
	if (names.some((name) => name.includes(query))) return RANK.substring;
	return description.toLowerCase().includes(query) ? RANK.description : RANK.none;
}

/**
 * Return the options for `text`, and the index to highlight or -1. `isGuess` is true if that option is a partial match.
 * @param {FieldChoice[]} choices @param {string} text @param {ComboboxOptions} options */
function matchChoices(choices, text, { mode, isChosen }) {
	const ranked = choices
		.map((choice) => ({ choice, rank: rankChoice(choice, text) }))
		.filter(({ rank }) => rank < RANK.none)
		.filter(({ choice, rank }) => rank <= RANK.anyCase || !isChosen?.(choice.value))
		.sort((a, b) => a.rank - b.rank);
	const matches = ranked.slice(0, MAX_OPTIONS).map(({ choice }) => choice);
	const bestRank = ranked[0]?.rank ?? RANK.none;
	if (!text) return { matches, index: -1, isGuess: false };
	if (bestRank === RANK.exact) return { matches, index: 0, isGuess: false };
	const literalOption = {
		value: text,
		label: `Use “${text}”`,
		description: mode === "closed" ? "not in this list" : "as typed",
	};
	const hasSuggestion = bestRank <= RANK.substring;
	if (mode === "free" || (mode === "open" && !hasSuggestion)) {
		return { matches: [literalOption, ...matches], index: 0, isGuess: false };
	}
	return { matches: [...matches, literalOption], index: hasSuggestion ? 0 : -1, isGuess: bestRank > RANK.anyCase };
}

/** @param {HTMLInputElement} input @param {ComboboxOptions} options */
export function createCombobox(input, options) {
	const { loadChoices, getValue, getPendingText, onType, onCommit } = options;
	const listbox = h("div", { id: generateId(), class: "options", role: "listbox", "aria-label": "Suggestions" });
	/** @type {FieldChoice[]} */
	let choices = [];
	/** @type {FieldChoice[]} */
	let matches = [];
	/** @type {Promise<void> | null} */
	let pendingLoad = null;
	/** The value that Escape restores. Null until the user types. @type {string | null} */
	let valueBeforeTyping = null;
	let activeIndex = -1;
	let isOpen = false;
	let displayedText = "";

	const getQuery = () => (valueBeforeTyping !== null || getPendingText() ? input.value.trim() : "");

	function renderList() {
		setChildren(listbox, isOpen && matches.map(renderOption));
		listbox.hidden = !listbox.firstChild;
		input.setAttribute("aria-expanded", String(!listbox.hidden));
		const activeOption = listbox.children[activeIndex];
		if (activeOption) input.setAttribute("aria-activedescendant", activeOption.id);
		else input.removeAttribute("aria-activedescendant");
		(activeOption ?? listbox).scrollIntoView({ block: "nearest" });
	}

	/** @param {FieldChoice} choice @param {number} index */
	function renderOption({ value, label, description, appearance }, index) {
		const attributes = { id: `${listbox.id}-${index}`, role: "option", "aria-selected": String(index === activeIndex) };
		const parts = [
			appearance && renderAvatar(appearance),
			h("span", {}, label ?? value),
			description && h("small", {}, description),
		];
		return h("div", { ...attributes, class: "row", onclick: () => commitValue(value) }, parts);
	}

	function filterOptions() {
		const result = matchChoices(choices, getQuery(), options);
		matches = result.matches;
		activeIndex = result.index;
		renderList();
	}

	/** Reload the choices. If the request fails, keep the previous ones. */
	async function refreshChoices() {
		choices = await loadChoices().catch(() => choices);
		pendingLoad = null;
		if (isOpen) filterOptions();
	}

	async function openList() {
		if (input.readOnly) return;
		if (!isOpen) {
			isOpen = true;
			pendingLoad ??= refreshChoices();
		}
		await pendingLoad;
	}

	function closeList() {
		isOpen = false;
		activeIndex = -1;
		renderList();
	}

	/** @param {string} value */
	function commitValue(value) {
		valueBeforeTyping = null;
		closeList();
		onCommit(value);
		input.value = getValue();
	}

	/** Commit the highlighted option or unambiguous pending text. Return false if text is still pending. */
	async function commitPending() {
		const text = getPendingText();
		if (text && !isOpen) pendingLoad ??= refreshChoices();
		if (text && pendingLoad) await pendingLoad;
		if (text !== getPendingText()) return !getPendingText();
		if (isOpen && !pendingLoad && matches[activeIndex]) {
			commitValue(matches[activeIndex].value);
		} else if (text) {
			// The list is closed, as after a reload, so the user has seen no suggestion.
			const result = matchChoices(choices, text.trim(), options);
			if (result.index >= 0 && !result.isGuess) commitValue(result.matches[result.index].value);
		}
		return !getPendingText();
	}

	/** @param {number} step */
	async function moveHighlight(step) {
		const wasOpen = isOpen;
		await openList();
		if (!matches.length || (!wasOpen && activeIndex >= 0)) return;
		if (activeIndex < 0) activeIndex = step > 0 ? 0 : matches.length - 1;
		else activeIndex = (activeIndex + step + matches.length) % matches.length;
		renderList();
	}

	/** @param {KeyboardEvent} event */
	function handleKey(event) {
		if (event.isComposing || input.readOnly) return;
		const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
		if (step) {
			event.preventDefault();
			if (!event.altKey) moveHighlight(step);
			else if (step > 0) openList();
			else closeList();
		} else if (event.key === "Enter" || event.key === "Tab") {
			commitPending();
		} else if (event.key === "Escape") {
			if (valueBeforeTyping !== null || getPendingText()) commitValue(valueBeforeTyping ?? getValue());
			else closeList();
		}
	}

	function handleInput() {
		valueBeforeTyping ??= getValue();
		onType(input.value);
		if (isOpen && !pendingLoad) filterOptions();
		else openList();
	}

	async function handleBlur() {
		if (document.activeElement === input) return; // The window lost the focus, and the input did not.
		if (getPendingText()) await commitPending();
		if (document.activeElement === input) return;
		valueBeforeTyping = null;
		closeList();
	}

	/** Show the pending text or the value. Skip the assignment if the input has that text, because it moves the caret. */
	function update() {
		const text = getPendingText() || getValue();
		if (text !== displayedText && text.trim() !== input.value.trim()) input.value = text;
		displayedText = text;
	}

	const ariaAttributes = {
		role: "combobox",
		"aria-controls": listbox.id,
		"aria-autocomplete": "list",
		autocomplete: "off",
	};
	for (const [name, value] of Object.entries(ariaAttributes)) input.setAttribute(name, value);
	listbox.addEventListener("mousedown", (event) => event.preventDefault()); // The input keeps the focus.
	input.addEventListener("click", openList);
	input.addEventListener("focus", () => {
		if (!input.readOnly) input.select();
	});
	input.addEventListener("blur", handleBlur);
	input.addEventListener("input", handleInput);
	input.addEventListener("keydown", handleKey);
	renderList();
	return { element: h("div", "combobox", input, listbox), update, commitPending };
}
