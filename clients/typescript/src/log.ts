import { inspect } from "node:util";

/** `console`, pino and winston all fit. */
export interface Logger {
  warn(message: string): void;
}

const MAX_TEXT_LENGTH = 2000;

/** Short, well-formed text for whatever was thrown. */
export function describe(error: unknown): string {
  const text =
    typeof error === "string" ? error : error instanceof Error ? error.message || error.name : inspect(error);
  // The cut may split a surrogate pair, which the bus would refuse.
  return Buffer.from(String(text).slice(0, MAX_TEXT_LENGTH)).toString();
}

/** Quoted, so that an event's text cannot forge a line of the logs. */
export function quote(error: unknown): string {
  return JSON.stringify(describe(error));
}

export function quoteWithStack(error: unknown): string {
  return quote(error instanceof Error ? (error.stack ?? error) : error);
}
