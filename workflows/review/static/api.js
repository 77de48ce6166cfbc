// Requests to the server. Addresses are relative, so each carries the page's token.

const STOPPED = "The server has stopped. Start “pipeline review” again, and open its address in this browser.";

/** An error has the response's `status`, and `isTemporary` if the same request may succeed later. */
export async function request(address, method = "GET", body) {
  const response = await fetch(address, { method, body: JSON.stringify(body) }).catch(() => null);
  if (response?.ok) return response;
  // A restarted server has another token, and answers 403.
  const [status, isStopped] = [response?.status, !response || response.status === 403];
  const { error } = isStopped ? { error: STOPPED } : await response.json().catch(() => ({ error: response.statusText }));
  throw Object.assign(new Error(error), { status, isStopped, isTemporary: isStopped || status === 503 });
}

export const requestJson = async (...parts) => (await request(...parts)).json();
