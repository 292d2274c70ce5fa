// The fields of the proposal operations that the editor reads.

interface Access {
	/** Whether the server follows a git remote. */
	forge: boolean;
}

type ProposalKind = Kind | "evals";

interface ProposedChange {
	kind: ProposalKind;
	id: string;
	content: string;
	revision: string;
}

interface ProposalFile {
	kind: ProposalKind | null;
	id: string | null;
	path: string;
	revision: string;
}

interface Proposal {
	id: string;
	title: string;
	state: "open" | "applied" | "merged" | "rejected" | "withdrawn";
	origin: "proposed" | "conflict" | "protected";
	author: { id: string; name: string };
	updated_at: string;
	branch: string;
	commit: string;
	files: ProposalFile[];
	sent_back: string | null;
	is_active_rollback: boolean;
	closed_by: string | null;
	reason: string;
	pushed: boolean;
	forge_url: string | null;
}

interface ProposalChange extends ProposalFile {
	base_content: string | null;
	content: string | null;
	diff: string;
}

interface ProposalReview extends Proposal {
	changes: ProposalChange[];
	diff: DiffEntry[];
	affected: string[];
	evals: { id: string; cases: string[] }[];
	conflicts: string[];
}

interface ProposalListing {
	proposals: Proposal[];
	next: string | null;
}

interface ForgeStatus {
	remote: string | null;
	branch: string | null;
	error: string | null;
	unpushed_commits: { commit: string; subject: string; author: string; committed_at: string }[];
	unpushed_proposals: string[];
	diverted_proposals: string[];
}
