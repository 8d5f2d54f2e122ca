export { Client, type ConsumerOptions, type RegisterOptions, type WorkerOptions } from "./client.js";
export type { ConsumeOptions, Consumer } from "./consumer.js";
export {
  ConnectionError,
  Defer,
  FlushError,
  HttpError,
  PublishError,
  Reject,
  RioniError,
  TokenError,
} from "./errors.js";
export { type Category, type DataOp, type EventType, eventType, type EventTypeOptions } from "./event-type.js";
export type { Logger } from "./log.js";
export type { Handler, Message, MessageOf, Metadata, Tombstone } from "./message.js";
export type { OutgoingMetadata, SendOptions } from "./outgoing.js";
export type { Producer, ProducerOptions } from "./producer.js";
export type { ClientOptions } from "./settings.js";
export type { Delivery } from "./subscription.js";
export type { ClientCredentials } from "./tokens.js";
export { currentTraceContext, type TraceContext, withTraceContext } from "./trace.js";
export type { Worker, WorkOptions } from "./worker.js";
