// The harness and the other options of an eval. They are stored until the browser tab closes, except the approval.

import { getJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";
import { h } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { readTabState, writeTabState } from "../core/storage.js";
import { renderField, renderSwitch } from "../widgets/form-dialog.js";
import { updateHarnessOptions } from "../widgets/harness-options.js";

/** Return the number in `input`, or null if it is blank. Throw if it is invalid. @param {HTMLInputElement} input */
function readNumber(input) {
	if (!input.validity.valid) throw new Error(`${input.labels?.[0].textContent}: ${input.validationMessage}`);
	return input.value ? input.valueAsNumber : null;
}

export function createRunOptions() {
	const storageKey = JSON.stringify(["eval-options", catalog.project]);
	/** The text of each control, by name. @type {Record<string, string>} */
	const values = readTabState(storageKey) ?? {};
	const controls = {
		harness: h("select"),
		judge: h("select"),
		models: h("input", { placeholder: "Each profile's own", autocomplete: "off" }),
		repeat: h("input", { type: "number", min: 1, max: 1000, placeholder: "1" }),
		maxCost: h("input", { type: "number", min: 0, step: "any", placeholder: "No limit" }),
	};
	const switches = { approve: false, cache: true };
	for (const [name, control] of Object.entries(controls)) {
		control.value = values[name] ?? "";
		control.addEventListener("input", () => {
			values[name] = control.value;
			writeTabState(storageKey, values);
		});
	}

	async function loadHarnesses() {
		/** @type {HarnessListing} */
		const { harnesses } = await getJson(["harnesses"]);
		updateHarnessOptions(controls.harness, harnesses, values.harness ?? "", "Each profile's default");
		updateHarnessOptions(controls.judge, harnesses, values.judge ?? "", "The case's harness");
	}

	/** Return the options as fields of a request, or throw if one is invalid. */
	function buildRequest() {
		return {
			harness: values.harness || null,
			judge: values.judge || null,
			models: controls.models.value.split(/[\s,]+/).filter(Boolean),
			repeat: readNumber(controls.repeat) ?? 1,
			max_cost_usd: readNumber(controls.maxCost),
			...switches,
		};
	}

	const fields = h(
		"div",
		"stack",
		h(
			"div",
			"columns",
			renderField("Models", controls.models, "Separate several with commas."),
			renderField("Judge", controls.judge, "It grades the rubrics."),
			renderField("Samples of each case", controls.repeat),
			renderField("Maximum cost in USD", controls.maxCost),
		),
		renderSwitch("Use cached responses", true, (cache) => Object.assign(switches, { cache })),
		renderSwitch("Let the agents write files and run commands without asking", false, (approve) =>
			Object.assign(switches, { approve }),
		),
	);
	const summary = h("summary", "link");
	const element = h(
		"details",
		{ class: "eval-options", oninput: updateSummary, onchange: updateSummary },
		summary,
		fields,
	);

	/** Name the options that differ from their defaults, so that they are visible while the fields are collapsed. */
	function updateSummary() {
		const descriptions = [
			values.models,
			values.judge && `judged on ${values.judge}`,
			values.repeat && formatCount(Number(values.repeat), "sample"),
			values.maxCost && `up to $${values.maxCost}`,
			!switches.cache && "no cache",
			switches.approve && "writes and commands allowed",
		];
		summary.textContent = ["Options", ...descriptions].filter(Boolean).join(" · ");
	}

	updateSummary();
	return {
		harnessField: renderField("Harness", controls.harness),
		element,
		loadHarnesses,
		buildRequest,
	};
}
