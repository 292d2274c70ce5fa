// Following and canceling an eval that runs in the server.

import { runAction } from "../core/action.js";
import { getJson, hasErrorCode, isUnconfirmed, postJson } from "../core/api.js";

// It does not long-poll, because each open request would occupy one of the browser's six connections to the host.
const POLL_INTERVAL_MS = 400;

/**
 * Poll the eval `id` until it ends or `abortSignal` fires. `onProgress` gets all of the results so far.
 * A request that fails during an outage is repeated. Any other error rejects the returned promise.
 * @param {string} id @param {(progress: EvalProgress) => void} onProgress @param {AbortSignal} abortSignal
 */
export async function followEval(id, onProgress, abortSignal) {
	/** @type {CaseResult[]} */
	let results = [];
	while (!abortSignal.aborted) {
		/** @type {EvalProgress | null} */
		const progress = await getJson(["evals", id], { cursor: results.length }).catch((error) => {
			if (isUnconfirmed(error) || hasErrorCode(error, "D503")) return null;
			throw error;
		});
		if (progress && !abortSignal.aborted) {
			results = results.concat(progress.results);
			onProgress({ ...progress, results: progress.report?.results ?? results });
			if (progress.done) return;
		}
		await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
	}
}

/** @param {string} id */
export function cancelEval(id) {
	async function send() {
		await postJson(["evals", id, "cancel"]);
		return null;
	}
	return runAction({ target: ["evals", id], errorPrefix: "Not canceled.", prepare: () => ({ send }) });
}
