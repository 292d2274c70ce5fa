// The eval cases of the profiles that a proposal reaches, run with and without it.

import { runAction } from "../core/action.js";
import { getJson, postJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { createButton, h } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { followEval } from "../evals/eval-job.js";
import { createEvalStatusView } from "../evals/report.js";
import { createEvalResultsView } from "../evals/results-view.js";
import { runWithErrorToast } from "../widgets/dialogs.js";
import { renderField } from "../widgets/form-dialog.js";
import { updateHarnessOptions } from "../widgets/harness-options.js";
import { renderIcon } from "../widgets/icons.js";
import { formatIdList } from "../widgets/resolved-diff.js";

const MAX_LISTED_PROFILES = 10;

/** @param {ProposalReview["evals"]} evals */
function renderCases(evals) {
	const lines = evals.slice(0, MAX_LISTED_PROFILES).map(({ id, cases }) => {
		return h("p", {}, h("strong", {}, id), `: ${formatIdList(cases)}`);
	});
	const omittedCount = evals.length - MAX_LISTED_PROFILES;
	return [lines, omittedCount > 0 && h("p", "muted", `and the cases of ${formatCount(omittedCount, "more profile")}`)];
}

/** @param {ProposalReview} review @param {AbortSignal} abortSignal @returns {HTMLElement} */
export function createProposalEvals({ id, state, branch, evals }, abortSignal) {
	if (!evals.length) return h("p", "muted", "No profile that it reaches has eval cases.");
	const element = h("div", "stack", renderCases(evals));
	if (state !== "open") return element;
	if (!catalog.access.run) {
		element.append(h("p", "muted", "Running them needs the run scope, on a server started with --allow-runs."));
		return element;
	}
	const statusView = createEvalStatusView();
	const resultsView = createEvalResultsView({ beforeLabel: "Before", afterLabel: "Proposed" });
	const harnessSelect = h("select");
	const runButton = createButton([renderIcon("play"), "Run evals"], startEval);
	resultsView.element.hidden = true;

	async function loadHarnesses() {
		/** @type {HarnessListing} */
		const { harnesses } = await getJson(["harnesses"]);
		updateHarnessOptions(harnessSelect, harnesses, "", "Each profile's default");
	}

	/** @param {EvalProgress} progress */
	function showProgress(progress) {
		statusView.setProgress(progress);
		resultsView.setResults(progress.results, !progress.done);
		resultsView.element.hidden = !progress.results.length;
	}

	function startEval() {
		async function send() {
			const agents = evals.map((profile) => `${profile.id}@${branch}`);
			/** @type {EvalProgress} */
			const job = await postJson(["evals"], { agents, against: `${branch}~1`, harness: harnessSelect.value || null });
			await followEval(job.id, showProgress, abortSignal);
			return null;
		}
		return runAction({ target: ["evals", id], errorPrefix: "The eval did not finish.", prepare: () => ({ send }) });
	}

	runWithErrorToast(loadHarnesses);
	const toolbar = h("div", "row proposal-evals-toolbar", renderField("Harness", harnessSelect), runButton);
	element.append(toolbar, statusView.element, resultsView.element);
	return element;
}
