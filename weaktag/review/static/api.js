// Requests to the server. Addresses are relative, so they carry the token in the page's own path.

const PATIENCE_MS = 30_000;

export class Refusal extends Error {
  /** `status` is 0 if nothing answered. */
  constructor(message, status, line) {
    super(message);
    Object.assign(this, { status, line });
  }
}

export async function request(method, path, body) {
  let response;
  try {
    response = await fetch(`api/${path}`, {
      method,
      headers: { "Content-Type": "application/json" },
      body: body === undefined ? undefined : JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    if (response.ok) return await response.json();
  } catch {
    throw new Refusal("The server does not answer.", 0);
  }
  const content = await response.json().catch(() => ({}));
  throw new Refusal(content.error ?? "The server failed. Its terminal says why.", response.status, content.line);
}
