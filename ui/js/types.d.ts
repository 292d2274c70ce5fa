// The fields of the HTTP API that the editor reads (/openapi.json has them all), then the editor's own types.

type Kind = "agents" | "system-prompts" | "skills";
type Layer = "builtin" | "bundle" | "source" | "user" | "project";
type Child = Node | string | false | null | undefined | Child[];
type ListValue = string[] | { add?: string[]; remove?: string[] } | "*" | null;

interface ErrorDetail {
	code: string;
	message: string;
	detail?: string;
	hint?: string | null;
}

interface Access {
	read: boolean;
	propose: boolean;
	write: boolean;
	release: boolean;
	run: boolean;
	/** Whether history can be read, and with one of the operator's tokens also personal files. */
	private: boolean;
	audit: boolean;
	role: "writer" | "reader" | "token" | "oidc" | "guest";
	principal: { id: string; name: string; email: string | null } | null;
	read_only: boolean;
	/** Whether the server has named tokens or single sign-on. */
	shared: boolean;
}

interface Appearance {
	name: string;
	logo?: string | null;
	icon?: string | null;
	color?: string | null;
}

interface ResourceSummary extends Appearance {
	id: string;
	layer: Layer;
	description?: string;
	extends?: string;
	hidden?: boolean;
	shadows?: Layer;
	bundle?: string;
	claimants?: string[];
	trouble?: "invalid" | "broken" | "warning";
}

type DeletedFile = Appearance & { id: string; kind: Kind; description: string; modified_at: string };

interface SkillFile {
	path: string;
	size: number;
	executable: boolean;
	sha256: string;
}

interface SkillFileContent extends SkillFile {
	encoding: "utf-8" | "base64";
	content: string;
}

interface ProjectOutline {
	project: string;
	agents: ResourceSummary[];
	gone: string[] | null;
	prompts: ResourceSummary[];
	skills: ResourceSummary[];
	problems: { path: string; cause: string }[];
	cursor: string;
}

interface Source {
	kind: Layer;
	path: string;
	distribution?: string;
	version?: string;
	shadows?: Layer;
}

interface FieldChoice {
	value: string;
	label?: string;
	description?: string;
	appearance?: Appearance;
}

interface DraftDiagnostic {
	code: string;
	rule: string;
	message: string;
	key?: string | null;
	line?: number | null;
	link?: string | null;
}

interface FileWarning {
	rule: string;
	message: string;
	line: number | null;
	key?: string;
}

interface FormState {
	values: Record<string, unknown>;
	yaml: Record<string, string>;
	body: string;
	locked: string[];
}

interface AgentSettings {
	model: string | null;
	reasoning_effort: string | null;
	harness: string | null;
	skills: string[];
	tools: string[] | null;
	disallowed_tools: string[];
	functions: string[];
}

interface InheritedSettings extends AgentSettings {
	required_variables: string[];
	include: string[];
	variables: Record<string, string>;
	extra: Record<string, string>;
	origins: Record<string, string>;
}

interface ResolvedSettings extends AgentSettings {
	chain: string[];
	unknown_skills: string[];
	unknown_tools: string[];
	denied_tools: Record<string, string>;
	policies: [string, string][];
}

interface TextSpan {
	text: string;
	variable?: string;
	missing?: boolean;
	required?: boolean;
	section?: string;
	locked_by?: string;
}

interface PreviewSegment {
	kind: "profile" | "fragment" | "mode";
	id: string;
	phrases: TextSpan[];
	html?: string;
	local?: boolean;
	action?: "replace" | "append";
	section?: string;
}

interface DraftReview {
	content: string;
	text: string;
	form: FormState | null;
	left_out: string | null;
	diff: string;
	affected: string[];
	used_by: string[];
}

interface DraftResponse {
	id: string;
	revision: string | null;
	source: Source | null;
	changed: boolean;
	error: DraftDiagnostic | null;
	broken: DraftDiagnostic | null;
	warnings: FileWarning[];
	inherited: InheritedSettings | null;
	resolution: ResolvedSettings | null;
	prompt: string;
	passages: PreviewSegment[];
	sections: { editable: string[]; lockable: string[] } | null;
	review: DraftReview | null;
	body_without_copy: string | null;
	merge: MergeResult | null;
}

type MergeSide = "mine" | "theirs" | "both";

interface MergeConflict {
	id: string;
	field: string;
	base: string | null;
	mine: string | null;
	theirs: string | null;
	line: number | null;
	context: string;
	allows_both: boolean;
}

interface MergeResult {
	content: string;
	edits: DraftEdits;
	conflicts: MergeConflict[];
	mine_diff: string;
	theirs_diff: string;
}

interface DraftEdits {
	id?: string;
	text?: string;
	set?: Record<string, unknown>;
	yaml?: Record<string, string>;
	rows?: Record<string, [string, string][]>;
	body?: string;
}

/** The saved file that a draft's edits apply to. */
interface BaseVersion {
	content: string | null;
	revision: string | null;
}

/** A create request. `requestedId` is the id that the user typed, if they typed one. */
interface CreateRequest {
	id: string;
	content: string;
	requestedId?: string;
}

interface DraftState {
	name: string;
	base: BaseVersion;
	edits: DraftEdits;
	pending?: Record<string, string>;
	lastCreate?: CreateRequest;
	cursor?: string;
}

/** A draft in localStorage. `tab` is its owner's id, and `at` is the time of the write in milliseconds. */
interface StoredDraft extends DraftState {
	version: 1;
	kind: Kind;
	key: string;
	tab: string;
	at: number;
	isStashed?: boolean;
}

interface WriteResponse {
	revision: string;
	affected: string[];
}

interface FileVersion {
	source: Source;
	content: string;
	diff: string;
	revision: string;
	replaces: string;
}

interface RefComparison {
	id: string | null;
	file: FileVersion | null;
	text: string;
	prompt: string | null;
	prompt_diff: string;
	prompt_error: string | null;
	current_error: string | null;
}

interface HistoryEntry {
	revision: string;
	replaced_at: string;
	op: string;
	principal?: string;
	bytes: number;
	source: Source;
}

interface GitHistory {
	refs: { name: string; kind: string; committed_at: string }[];
	commits: { commit: string; committed_at: string; author: string; subject: string; own: boolean }[];
}

interface Run {
	id: string;
	state: "queued" | "running" | "completed" | "failed" | "canceled";
	result: string | null;
	error: { code: string; message: string } | null;
	verdict: "passed" | "failed" | "unverified" | null;
	findings: { rule: string; severity: string; message: string; profile: string | null }[];
	title: string;
	profile: { id: string };
	harness: { id: string };
	model: string | null;
	notices: string[];
	usage: { input_tokens: number | null; output_tokens: number | null; cost_usd: number | null };
	approve: boolean;
	project: string | null;
	work_dir: string;
	created_at: string;
	started_at: string | null;
	ended_at: string | null;
}

interface RunListing {
	runs: Run[];
	problems?: string[];
	next?: string;
}

interface HarnessRow {
	name: string;
	description: string;
	source: Source;
	executor_type: string;
	available: boolean;
	reason: string | null;
	state: string;
	inflight: number;
	concurrency: number;
	queue_len: number;
	premises?: string[];
}

interface HarnessListing {
	harnesses: HarnessRow[];
	default: string | null;
	problems: string[];
}

/** A source of data that a view can watch. */
type Dependency = "audit" | "cases" | "releases" | "files" | "refs" | "harnesses" | "runs" | "token";

interface Question {
	title: string;
	content: Child;
	choices: { label: string; tone?: string }[];
}

interface Route {
	section: string;
	id: string;
	tab: string;
	query: URLSearchParams;
}

/** The content of the main area. `show` is called after it is attached, and when the route's tab or query changes. */
interface Page {
	element: HTMLElement;
	show?: (route: Route) => void;
	save?: () => void;
}

/** A part of a page. `update` renders it from the current state. */
interface View {
	element: HTMLElement;
	update: () => void;
}
