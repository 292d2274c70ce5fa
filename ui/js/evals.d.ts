// The fields of the eval operations that the editor reads.

interface EvalCase {
	id: string;
	task: string;
	variables: Record<string, string>;
	files: Record<string, string>;
	expect: Record<string, unknown>[];
	required: boolean;
	inherit: boolean;
}

interface CaseRow extends EvalCase {
	profile: string;
	path: string;
	skipped: string | null;
	skipped_by: string | null;
}

interface EvalProblem {
	severity: "error" | "warning";
	message: string;
	profile: string | null;
	path: string | null;
	line: number | null;
}

interface CaseListing {
	id: string;
	cases: CaseRow[];
	problems: EvalProblem[];
	descendants: string[];
	content: string;
	revision: string;
}

interface AssertionResult {
	name: string;
	expected: string;
	passed: boolean | null;
	message: string;
	model_graded: boolean;
}

interface SideResult {
	status: "passed" | "failed" | "error";
	sample_count: number;
	passed_count: number;
	response: string;
	assertions: AssertionResult[];
	usage: Run["usage"];
	latency_ms: number | null;
	cached: boolean;
	error: string | null;
}

interface CaseResult {
	profile: string;
	case: string;
	defined_by: string;
	harness: string;
	model: string | null;
	status: "passed" | "failed" | "regressed" | "fixed" | "failed_both" | "flaky" | "error" | "pending";
	before: SideResult | null;
	after: SideResult | null;
	causes: string[];
	note: string | null;
}

interface CaseChange {
	case: string;
	change: "removed" | "skipped" | "edited";
	required: boolean;
	profiles: string[];
	reason: string | null;
}

interface EvalResults {
	exit_code: 0 | 1 | 2;
	summary: string;
	dry_run: boolean;
	results: CaseResult[];
	case_changes: CaseChange[];
	problems: EvalProblem[];
	notices: string[];
}

interface EvalProgress {
	id: string;
	state: "running" | "completed" | "failed" | "canceled";
	total: number;
	results: CaseResult[];
	cursor: number;
	done: boolean;
	report: EvalResults | null;
	error: string | null;
}

/** The names of the two sides of a comparison, such as "Saved" and "Draft". */
interface SideLabels {
	beforeLabel: string;
	afterLabel: string;
}
