// The audit log's records, from /v1/audit.

interface AuditChange {
	kind: string;
	id: string;
	before: string | null;
	after: string | null;
}

interface AuditRecord {
	time: string;
	principal: string;
	name: string;
	action: string;
	outcome: "ok" | "failed" | "denied";
	details: Record<string, string | number | boolean>;
	changes: AuditChange[];
}

interface AuditListing {
	records: AuditRecord[];
	next: string | null;
}
