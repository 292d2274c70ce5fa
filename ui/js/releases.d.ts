// The fields of the release operations that the editor reads.

interface Release {
	stable: { digest: string };
	canary?: { digest: string };
	percent?: number;
}

interface ReleaseRow extends Release {
	status: "current" | "canary" | "changed" | "broken" | "deleted";
	released_at: string;
	author: string;
}

interface AgentReleases {
	id: string;
	digest: string | null;
	error?: string;
	releases: Record<string, ReleaseRow>;
}

interface LabelRow {
	name: string;
	agent_count: number;
	updated_at: string | null;
	can_roll_back: boolean;
	error?: string;
}

interface ReleaseListing {
	labels: LabelRow[];
	agents: AgentReleases[];
}

interface ReleaseChange {
	id: string;
	before: Release | null;
	after: Release | null;
}

interface ReleaseStep {
	id: string;
	op: "promote" | "rollback" | "remove";
	created_at: string;
	author: string;
	message: string;
	source: string | null;
	changes: ReleaseChange[];
	undone: boolean;
}

interface ReleaseLog {
	steps: ReleaseStep[];
	next?: string;
}

interface StepResponse {
	label: string;
	step: string | null;
	changes: ReleaseChange[];
	plan: string;
	warnings: string[];
}

interface DiffEntry {
	kind: string;
	attention: boolean;
	key: string;
	summary: string;
	profiles: string[];
	reaches: string[];
	diff?: string;
}

interface PromotionResponse extends StepResponse {
	diff: DiffEntry[];
}
