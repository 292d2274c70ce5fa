// The parts that dialogs with a form share.

import { runAction } from "../core/action.js";
import { generateId, h } from "../core/dom.js";
import { showErrorToast } from "./dialogs.js";

/** @import { Action } from "../core/action.js" */

/**
 * Run `action` from a dialog's button. Its error is thrown, so the dialog stays open and shows it.
 * @param {Action} action
 */
export async function runDialogAction(action) {
	const dialog = document.querySelector("dialog[open]");
	let errorMessage = "";
	/** @param {string} message */
	function onError(message) {
		if (dialog?.isConnected) errorMessage = message;
		else showErrorToast(message); // The user has closed the dialog, or the action is a toast's Undo.
	}
	await runAction({ ...action, onError });
	if (errorMessage) throw new Error(errorMessage);
}

/** Render `control` under its label. @param {string} label @param {HTMLElement} control @param {string} [helpText] */
export function renderField(label, control, helpText) {
	control.id ||= generateId();
	const note = helpText && h("p", { class: "note", id: generateId() }, helpText);
	if (note) control.setAttribute("aria-describedby", note.id);
	return h("div", "field", h("label", { for: control.id }, h("span", "label", label)), control, note);
}

/**
 * Render a labelled switch.
 * @param {string} label @param {boolean} isOn @param {(isOn: boolean) => unknown} onChange
 */
export function renderSwitch(label, isOn, onChange) {
	const input = h("input", {
		type: "checkbox",
		role: "switch",
		checked: isOn,
		onchange: () => onChange(input.checked),
	});
	return h("label", "row", input, label);
}
