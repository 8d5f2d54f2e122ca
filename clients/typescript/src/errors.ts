/** The base of every error that this library raises. */
export class RioniError extends Error {
  override name = "RioniError";
}

/** The bus answered with a status other than 2xx. */
export class HttpError extends RioniError {
  override name = "HttpError";

  constructor(
    request: string,
    readonly status: number,
    /** The problem's `detail`. */
    readonly detail: string,
    /** The reply, if it is JSON. */
    readonly body?: unknown,
    readonly retryAfterMs: number = 0,
  ) {
    super(`${request} got ${status}${detail && `: ${detail}`}`);
  }
}

/** No whole reply came: the connection failed, or the time ran out. */
export class ConnectionError extends RioniError {
  override name = "ConnectionError";

  constructor(
    message: string,
    /** False if no connection was made. */
    readonly mayHaveArrived: boolean = true,
  ) {
    super(message);
  }
}

/** There is no token to send. */
export class TokenError extends RioniError {
  override name = "TokenError";

  constructor(
    message: string,
    readonly transient: boolean,
  ) {
    super(message);
  }
}

/** The bus did not confirm an event. If it refused the event, `cause` is its `HttpError`. */
export class PublishError extends RioniError {
  override name = "PublishError";
  readonly status: number | undefined;

  constructor(
    readonly detail: string,
    /** If this is true, sending the event again may store it twice. */
    readonly mayBeStored: boolean,
    cause?: unknown,
  ) {
    super(`${mayBeStored ? "outcome unknown, the event may be stored" : "the event is not stored"}: ${detail}`, {
      cause,
    });
    this.status = cause instanceof HttpError ? cause.status : undefined;
  }
}

/** Sends that nobody waited on have failed. */
export class FlushError extends RioniError {
  override name = "FlushError";

  constructor(
    readonly count: number,
    /** The first hundred. */
    readonly errors: readonly PublishError[],
  ) {
    super(`${count} of the events sent failed. The first: ${errors[0]?.message}`, { cause: errors[0] });
  }
}

/** A handler throws this to park its event as a dead letter. */
export class Reject extends Error {
  override name = "Reject";

  constructor(readonly reason: string) {
    super(reason);
  }
}

const YEAR_SECONDS = 365 * 86_400;

/** A worker's handler throws this to get its event again later, without spending an attempt. */
export class Defer extends Error {
  override name = "Defer";

  constructor(readonly seconds: number) {
    super(`deferred by ${seconds} s`);
    inRange("a deferral's seconds", Math.ceil(seconds), 0, YEAR_SECONDS);
  }
}

export function isTransientStatus(status: number): boolean {
  return [408, 429, 500, 502, 503, 504].includes(status);
}

export function isTransient(error: unknown): boolean {
  if (error instanceof HttpError) return isTransientStatus(error.status);
  return error instanceof ConnectionError || (error instanceof TokenError && error.transient);
}

export function hasStatus(error: unknown, ...statuses: number[]): error is HttpError {
  return error instanceof HttpError && statuses.includes(error.status);
}

export function inRange(name: string, value: number, min: number, max: number): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  throw new RangeError(`${name} must be a whole number from ${min} to ${max}, not ${value}`);
}
