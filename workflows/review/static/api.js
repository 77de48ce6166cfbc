// Requests to the server. Addresses are relative, so each carries the page's token.

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may succeed later. */
  get passing() {
    return this.status === 0 || this.status === 503;
  }
}

export async function request(address, method = "GET", body) {
  const response = await fetch(address, { method, body: JSON.stringify(body) }).catch(() => {
    throw new Refusal("The server has stopped. Start “pipeline review” again, and open its new address.", 0);
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(error, response.status);
}

export async function ask(address, method, body) {
  return (await request(address, method, body)).json();
}
