// Reading proposals.

import { getJson } from "../core/api.js";
import { catalog } from "../core/catalog.js";

const MAX_OPEN_PROPOSALS = 10_000;

/** @returns {Promise<Proposal[]>} */
export const listOpenProposals = async () => (await getJson(["proposals"], { limit: MAX_OPEN_PROPOSALS })).proposals;

/** Return whether the signed-in principal may update `proposal`. @param {Proposal} proposal */
export function canUpdate(proposal) {
	const { propose, principal } = catalog.access;
	return propose && proposal.state === "open" && !proposal.is_active_rollback && proposal.author.id === principal?.id;
}
