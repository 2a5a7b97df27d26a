// The public HTTP API. A refusal becomes an Error whose message is the API's own sentence.

export const token = {
  get: () => sessionStorage.getItem("token") ?? "",
  set: (value) => sessionStorage.setItem("token", value.trim()),
};

export const streamPath = (name, action = "") =>
  `/v1/streams/${encodeURIComponent(name)}${action && `/${action}`}`;

export async function request(path, query = {}, body = undefined) {
  const url = new URL(`.${path}`, location.href);
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined) url.searchParams.set(name, value);
  }
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  if (body !== undefined) {
    // The service tells a format from its bytes, and a browser may repeat a request by itself.
    headers["Content-Type"] = "application/octet-stream";
    headers["Idempotency-Key"] = crypto.getRandomValues(new Uint32Array(4)).join("-");
  }
  let response;
  try {
    response = await fetch(url, { method: body === undefined ? "GET" : "POST", headers, body });
  } catch {
    throw new Error("The service does not answer, or the file could not be read.");
  }
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("token-needed"));
  // On a first visit, the form that now appears says all there is to say.
  if (response.status === 401 && !token.get()) throw new Error();
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The reply was ${response.status} ${response.statusText}.`);
}

export const json = async (...parts) => (await request(...parts)).json();

// A list's `next` starts with the path that the page itself is served under.
export const nextPage = (page) => json(page.next.slice(new URL(".", location.href).pathname.length - 1));
