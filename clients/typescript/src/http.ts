import { connectionError, readText } from "./body.js";
import { hasStatus, HttpError, RioniError } from "./errors.js";
import { isObject, stringify, tryParse } from "./json.js";
import { type Logger, quote } from "./log.js";
import { retry, type Retry } from "./retry.js";
import type { TokenSource } from "./tokens.js";
import { abortable, Scope } from "./waiting.js";

export const TIMEOUT_MS = 10_000;
/** For a reply, and for a line of a stream. */
export const MAX_BODY_BYTES = 64 << 20;
const MAX_RETRY_AFTER_MS = 3_600_000;

export interface Request {
  method: "GET" | "POST" | "PATCH" | "DELETE";
  path: string;
  headers?: Record<string, string>;
  /** Bytes go as they are, and anything else as JSON. */
  body?: unknown;
  signal: AbortSignal;
  timeoutMs?: number;
}

export interface Reply<T> {
  status: number;
  headers: Headers;
  body: T;
}

/** A template tag that escapes each value as one segment. */
export function path(parts: TemplateStringsArray, ...names: string[]): string {
  // A URL resolves dots even if they are escaped.
  if (names.some((name) => /^\.{0,2}$/.test(name))) throw new TypeError(`a name cannot be "", "." or ".."`);
  return String.raw(parts, ...names.map(encodeURIComponent));
}

function nameOf(request: Request): string {
  return `${request.method} ${request.path.split("?")[0]}`;
}

function retryAfterMs(headers: Headers): number {
  const value = headers.get("retry-after") ?? "";
  const ms = /^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return Math.min(ms || 0, MAX_RETRY_AFTER_MS);
}

/** Authenticated requests to the bus. */
export class Http {
  readonly #base: string;
  readonly #tokens: TokenSource | undefined;
  readonly #fetch: typeof fetch;

  constructor(
    url: URL,
    tokens: TokenSource | undefined,
    send: typeof fetch,
    readonly logger: Logger,
  ) {
    this.#base = url.origin + url.pathname.replace(/\/+$/, "");
    this.#tokens = tokens;
    this.#fetch = send;
  }

  /** Repeats the request after transient failures, until its signal is aborted. */
  call<T>(request: Request, also?: Retry["also"]): Promise<Reply<T>> {
    return retry({ logger: this.logger, signal: request.signal, also }, () => this.once<T>(request));
  }

  once<T>(request: Request): Promise<Reply<T>> {
    return this.open(request, async (response, signal) => {
      const text = await readText(response, signal, MAX_BODY_BYTES);
      const body = tryParse(text);
      if (text && body === undefined) throw new RioniError(`${nameOf(request)} got a reply that is not JSON`);
      return { status: response.status, headers: response.headers, body: body as T };
    });
  }

  /** Logs what the bus took but doubts, such as a setting that it does not know. */
  logWarnings({ headers }: Reply<unknown>): void {
    if (headers.has("warning")) this.logger.warn(`rioni: the bus warns: ${quote(headers.get("warning"))}`);
  }

  /** The request's signal and timeout hold until `read` has returned. */
  async open<T>(request: Request, read: (response: Response, signal: AbortSignal) => Promise<T>): Promise<T> {
    const scope = new Scope().follow(request.signal).after(request.timeoutMs ?? TIMEOUT_MS);
    const token = async (): Promise<string | undefined> =>
      this.#tokens && abortable(this.#tokens.current(), scope.signal);
    try {
      const first = await token();
      const response = await this.#send(request, first, scope.signal).catch(async (error: unknown) => {
        if (!hasStatus(error, 401) || !first || !this.#tokens?.forget) throw error;
        this.#tokens.forget(first);
        return this.#send(request, await token(), scope.signal);
      });
      return await read(response, scope.signal);
    } catch (error) {
      throw connectionError(nameOf(request), error);
    } finally {
      scope.release();
    }
  }

  async #send(request: Request, token: string | undefined, signal: AbortSignal): Promise<Response> {
    const { method, body } = request;
    const response = await this.#fetch(this.#base + request.path, {
      method,
      headers: {
        "user-agent": "rioni-client-typescript",
        ...(token && { authorization: `Bearer ${token}` }),
        ...(body !== undefined && { "content-type": "application/json" }),
        ...request.headers,
      },
      body: body === undefined || body instanceof Uint8Array ? body : stringify(body),
      redirect: "manual",
      signal,
    });
    if (response.ok) return response;
    // Only a problem is quoted: a proxy's page may repeat the request's headers.
    const problem = tryParse(await readText(response, signal, MAX_BODY_BYTES));
    const detail = isObject(problem) && typeof problem.detail === "string" ? problem.detail : "";
    throw new HttpError(nameOf(request), response.status, detail, problem, retryAfterMs(response.headers));
  }
}
