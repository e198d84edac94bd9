// Asking the server. Every request ends, with an answer or with an error whose message can be shown.

// How many seconds to wait. A shelf of hundreds of products takes minutes on a slow machine.
const PATIENCE = { detect: 300, identify: 45, "edit/views": 120, other: 30 };
const UPLOAD_BYTES_A_SECOND = 100_000;

// What GET /about last said, and whether this browser may edit.
export const gallery = {};
export const token = {
  get: () => localStorage.getItem(`token ${location.pathname}`),
  set: (value) => localStorage.setItem(`token ${location.pathname}`, encodeURIComponent(value.trim())),
};

export async function ask(route, { method = "GET", query = {}, form, signal } = {}) {
  const seconds = (PATIENCE[route] ?? PATIENCE.other) + (form?.image.size ?? 0) / UPLOAD_BYTES_A_SECOND;
  const stop = new AbortController(),
    timer = setTimeout(() => stop.abort(), 1000 * seconds);
  const isEdit = route.startsWith("edit/"),
    body = form && new FormData();
  const headers = isEdit && token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  for (const [name, value] of Object.entries(form ?? {})) body.append(name, value);
  const signals = AbortSignal.any([stop.signal, signal].filter(Boolean));
  let response, content;
  try {
    response = await fetch(`${route}?${new URLSearchParams(query)}`, { method, headers, body, signal: signals });
    const type = response.headers.get("content-type");
    content = await (type === "application/json" ? response.json() : response.blob());
  } catch {
    const why = stop.signal.aborted
      ? "The server took too long to answer."
      : "The server did not answer. Is it still running?";
    throw new Error(isEdit && method !== "GET" ? `${why} Look whether the change was made before you repeat it.` : why);
  } finally {
    clearTimeout(timer);
  }
  if (response.ok) return content;
  const message =
    typeof content.detail === "string" ? content.detail : `The server answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export const upload = (route, image, options) => ask(route, { method: "POST", form: { image }, ...options });
