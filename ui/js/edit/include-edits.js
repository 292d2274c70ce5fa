// Reading and writing the `include` key, which is a list or `{add, remove}`.

/** @import { EditSession } from "./session.js" */

/** @param {EditSession} session */
export function readIncludeEdit(session) {
	const value = /** @type {Exclude<ListValue, "*">} */ (session.getValue("include"));
	if (Array.isArray(value)) return { add: value, remove: [] };
	return { add: value?.add ?? [], remove: value?.remove ?? [] };
}

/** @param {EditSession} session @param {string[]} add @param {string[]} remove */
export function writeIncludeEdit(session, add, remove) {
	if (remove.length) session.setValue("include", add.length ? { add, remove } : { remove });
	else session.setValue("include", add.length ? add : null);
}

/** Add the fragment `id`, or undo its removal. @param {EditSession} session @param {string} id */
export function includeFragment(session, id) {
	const { add, remove } = readIncludeEdit(session);
	const otherRemovals = remove.filter((removedId) => removedId !== id);
	writeIncludeEdit(session, remove.includes(id) ? add : [...new Set([...add, id])], otherRemovals);
}
