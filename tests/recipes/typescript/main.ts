// Prints the recipe's results as one line of JSON, before and after the test rolls the release back.
import { once } from "node:events";
import type { operations } from "./api.js";

// A field that has a default is optional in a request.
const promotion: operations["promote"]["requestBody"] & {} = { content: { "application/json": { ids: ["support"] } } };
void promotion;

const statuses: number[] = [];
const sendRequest = globalThis.fetch;
globalThis.fetch = async (...parameters) => {
  const response = await sendRequest(...parameters);
  if (response.url.endsWith("/prompt")) statuses.push(response.status);
  return response;
};
const { followReleases, getPrompt, renderProfile } = await import("./profiles.js");

async function printResults(affected?: string[]) {
  const profile = await renderProfile("support@production", "user-1");
  const prompts = [await getPrompt("support@production"), await getPrompt("support@production")];
  console.log(JSON.stringify({ model: profile.model, digest: profile.digest, prompts, statuses, affected }));
}

const events = followReleases((affected) => {
  events.close();
  void printResults(affected);
});
await once(events, "open");
await printResults();
