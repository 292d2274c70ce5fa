import { h, renderIfChanged } from "../core/dom.js";

/**
 * Fill `select` with the harnesses that can run a task, after an option with an empty value.
 * @param {HTMLSelectElement} select @param {HarnessRow[]} harnesses
 * @param {string} selectedName @param {string} defaultLabel the label of the first option
 */
export function updateHarnessOptions(select, harnesses, selectedName, defaultLabel) {
	const options = [{ value: "", disabled: false, label: defaultLabel }];
	for (const harness of harnesses) {
		if (harness.executor_type !== "non_interactive_cli") continue;
		const suffix = harness.available ? "" : ` (${harness.state.replace("_", " ")})`;
		options.push({ value: harness.name, disabled: !harness.available, label: harness.name + suffix });
	}
	// A harness that no longer exists stays selected, so that Run cannot fall back to another one.
	if (!options.some(({ value }) => value === selectedName)) {
		options.push({ value: selectedName, disabled: true, label: `${selectedName} (removed)` });
	}
	renderIfChanged(select, options, () =>
		options.map(({ value, disabled, label }) =>
			h("option", { value, disabled, selected: value === selectedName }, label),
		),
	);
}
