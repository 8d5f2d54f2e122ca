// Reads the bodies of replies, within limits.
import { ConnectionError, RioniError } from "./errors.js";

const NEWLINE = 10;
const NOT_CONNECTED = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

/** `fetch` says only "fetch failed", and hides the reason in `cause`. */
export function connectionError(request: string, error: unknown): RioniError {
  if (error instanceof RioniError) return error;
  const root = error instanceof Error && error.cause instanceof Error ? error.cause : error;
  const { message, code } = (root ?? {}) as { message?: string; code?: string };
  return new ConnectionError(
    `${request} failed: ${message || code || String(root)}`,
    !NOT_CONNECTED.includes(code ?? ""),
  );
}

async function* chunks(response: Response, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  const reader = response.body?.getReader();
  if (!reader) return;
  // `fetch` holds its signal weakly, so it may miss an abort that comes long after the headers.
  const cancel = (): void => void reader.cancel().catch(() => {});
  signal.addEventListener("abort", cancel);
  try {
    for (;;) {
      signal.throwIfAborted();
      const { done, value } = await reader.read();
      if (done) return signal.throwIfAborted();
      yield value;
    }
  } finally {
    signal.removeEventListener("abort", cancel);
    cancel();
  }
}

export async function readText(response: Response, signal: AbortSignal, maxBytes: number): Promise<string> {
  const parts: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of chunks(response, signal)) {
    if ((bytes += chunk.length) > maxBytes) throw new RioniError(`a reply is larger than ${maxBytes} bytes`);
    parts.push(chunk);
  }
  return Buffer.concat(parts).toString();
}

/** Only whole lines are decoded, so a chunk may end inside a character. A line that is cut short is dropped. */
export async function* readLines(response: Response, signal: AbortSignal, maxBytes: number): AsyncGenerator<string> {
  let parts: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of chunks(response, signal)) {
    for (let start = 0; start < chunk.length;) {
      const end = chunk.indexOf(NEWLINE, start);
      const part = chunk.subarray(start, end < 0 ? undefined : end);
      if ((bytes += part.length) > maxBytes)
        throw new RioniError(`a line of the stream is longer than ${maxBytes} bytes`);
      parts.push(part);
      if (end < 0) break;
      if (bytes > 0) yield Buffer.concat(parts).toString();
      [parts, bytes, start] = [[], 0, end + 1];
    }
  }
}
