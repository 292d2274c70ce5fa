import { catalog } from "../core/catalog.js";
import { h, renderIfChanged } from "../core/dom.js";
import { formatSentence } from "../core/format.js";
import { renderBanner } from "../widgets/components.js";
import { createSmallButton } from "../widgets/dialogs.js";

/** @import { EditSession } from "./session.js" */

/**
 * Create a textarea for the whole file. A backdrop behind it repeats the lines, to number them and highlight errors.
 * @param {EditSession} session
 * @returns {View & {focusError: () => void}}
 */
export function createSourceView(session) {
	const textarea = h("textarea", {
		"aria-label": "Source",
		spellcheck: "false",
		autocapitalize: "off",
		oninput: () => session.replaceEdits({ id: session.edits.id, text: textarea.value }),
	});
	const backdrop = h("div", { "aria-hidden": "true" });
	const diagnosticList = h("div", { class: "stack", "aria-live": "polite" });
	/** The lines of the backdrop. @type {string[]} */
	let lines = [];

	/** Replace only the backdrop lines between the common prefix and the common suffix. */
	function syncBackdrop() {
		const newLines = textarea.value.split("\n");
		const maxCommon = Math.min(newLines.length, lines.length);
		let prefixLength = 0;
		while (prefixLength < maxCommon && newLines[prefixLength] === lines[prefixLength]) prefixLength++;
		let suffixLength = 0;
		while (prefixLength + suffixLength < maxCommon && newLines.at(-1 - suffixLength) === lines.at(-1 - suffixLength)) {
			suffixLength++;
		}
		const insertion = document.createDocumentFragment();
		for (const line of newLines.slice(prefixLength, newLines.length - suffixLength)) {
			insertion.append(h("div", {}, line));
		}
		for (const staleLine of [...backdrop.children].slice(prefixLength, lines.length - suffixLength)) {
			staleLine.remove();
		}
		backdrop.insertBefore(insertion, backdrop.children[prefixLength] ?? null);
		lines = newLines;
	}

	/** @param {number} lineNumber counted from 1 */
	function focusLine(lineNumber) {
		const offset = lines.slice(0, lineNumber - 1).reduce((total, line) => total + line.length + 1, 0);
		textarea.focus({ preventScroll: true });
		textarea.setSelectionRange(offset, offset);
		backdrop.children[lineNumber - 1]?.scrollIntoView({ block: "center" });
	}

	/** Return the draft's error, if any, then its warnings. */
	function listDiagnostics() {
		const { error, warnings = [] } = session.draft ?? {};
		const distinctWarnings = warnings.filter(({ rule }) => rule !== error?.rule);
		const diagnostics = distinctWarnings.map(({ line, message }) => ({ line, message, tone: "warning" }));
		if (error) diagnostics.unshift({ line: error.line ?? null, message: error.message, tone: "error" });
		return diagnostics;
	}

	/** @param {{line: number | null, message: string, tone: string}} diagnostic */
	function renderDiagnostic({ line, message, tone }) {
		const lineButton = line ? createSmallButton(`Line ${line}`, () => focusLine(line)) : null;
		return renderBanner(tone, formatSentence(message), lineButton);
	}

	function update() {
		textarea.readOnly = !catalog.access.propose;
		if (session.text !== undefined && session.text !== textarea.value) textarea.value = session.text;
		syncBackdrop();
		const diagnostics = listDiagnostics();
		for (const highlightedLine of backdrop.querySelectorAll("[class]")) highlightedLine.removeAttribute("class");
		// Iterate in reverse, so that the error overrides a warning on the same line.
		for (const { line, tone } of diagnostics.toReversed()) {
			if (line) backdrop.children[line - 1]?.setAttribute("class", tone);
		}
		renderIfChanged(diagnosticList, diagnostics, () => diagnostics.map(renderDiagnostic));
	}

	const element = h("div", "source", h("div", "code", backdrop, textarea), diagnosticList);
	return { element, update, focusError: () => focusLine(session.draft?.error?.line ?? 1) };
}
