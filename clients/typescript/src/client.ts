import type { input } from "zod/v4/core";
import { Consumer } from "./consumer.js";
import { type EventType, nameOf, type TypeOrName } from "./event-type.js";
import type { Http } from "./http.js";
import type { MessageOf } from "./message.js";
import { checkOptions } from "./options.js";
import { Producer, type ProducerOptions } from "./producer.js";
import { register } from "./register.js";
import { type ClientOptions, connect } from "./settings.js";
import { categoryOf } from "./stored-type.js";
import {
  type Delivery,
  type ExistingSubscription,
  type NewSubscription,
  queueSettings,
  subscribe,
  type Subscription,
} from "./subscription.js";
import { Scope } from "./waiting.js";
import { Worker } from "./worker.js";

const SETUP_TIMEOUT_MS = 120_000;

export interface SetupOptions {
  /** Ends the wait for a bus that is down, which otherwise lasts 2 minutes. */
  signal?: AbortSignal | undefined;
}

export type RegisterOptions = SetupOptions & { owner: string };
export type ConsumerOptions = SetupOptions & (NewSubscription | ExistingSubscription);
export type WorkerOptions = SetupOptions &
  ((NewSubscription & { delivery?: Delivery }) | (ExistingSubscription & { delivery?: never }));

/** A bus and the credentials for it. It holds nothing that needs closing. */
export class Client {
  readonly #http: Http;

  constructor(options: ClientOptions = {}) {
    checkOptions("new Client", options);
    this.#http = connect(options);
  }

  /** Creates the event type, or updates its schema. Every replica may call it at its start. */
  async register(type: EventType, options: RegisterOptions): Promise<void> {
    checkOptions("register", options);
    return setUp(options, (signal) => register(this.#http, type, options.owner, signal));
  }

  producer<Type extends TypeOrName>(
    type: Type,
    options: ProducerOptions = {},
  ): Producer<Type extends EventType ? input<Type["schema"]> : object> {
    checkOptions("producer", options);
    return new Producer(this.#http, type, options);
  }

  /** Creates or finds a subscription. Every event that is published after this call reaches it. */
  async consumer<const Type extends TypeOrName>(
    types: Type | readonly Type[],
    options: ConsumerOptions,
  ): Promise<Consumer<MessageOf<Type>>> {
    const all = listOf(types);
    const { id } = await this.#subscribe("consumer", all, options);
    return new Consumer(this.#http, all, id);
  }

  /** Creates or finds a queue. */
  async worker<const Type extends TypeOrName>(
    types: Type | readonly Type[],
    options: WorkerOptions,
  ): Promise<Worker<MessageOf<Type>>> {
    const all = listOf(types);
    return new Worker(this.#http, all, await this.#subscribe("worker", all, options));
  }

  #subscribe(role: "consumer" | "worker", types: TypeOrName[], options: WorkerOptions): Promise<Subscription> {
    checkOptions(options?.id === undefined ? role : "a subscription that is given by id", options);
    const delivery = role === "worker" ? queueSettings(options.delivery) : undefined;
    return setUp(options, async (signal) => {
      // With the wrong category, no event would fit its schema and all would be parked.
      for (const type of types) if (typeof type !== "string") await categoryOf(this.#http, type, signal);
      return subscribe(this.#http, types.map(nameOf), options, delivery, signal);
    });
  }
}

function listOf(types: TypeOrName | readonly TypeOrName[]): TypeOrName[] {
  return [types].flat();
}

function setUp<T>({ signal }: SetupOptions, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return new Scope()
    .follow(signal)
    .after(SETUP_TIMEOUT_MS)
    .run(work)
    .catch((error: unknown) => {
      throw signal?.aborted ? signal.reason : error;
    });
}
