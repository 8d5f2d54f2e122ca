// What has been typed and not yet sent. It outlasts a change of view and a reload, and ends with the browser's tab.

const PREFIX = "rioni.draft.";

/** @type {Map<string, any>} Also those that the storage has no room for. */
const inMemory = new Map();

/**
 * @param {string} name
 * @returns {{ load: () => any, save: (value: unknown) => void }} Null stands for no draft.
 */
export function draft(name) {
  const key = PREFIX + name;
  return {
    load: () => (inMemory.has(key) ? inMemory.get(key) : JSON.parse(sessionStorage.getItem(key) ?? "null")),
    save(value) {
      inMemory.set(key, value);
      sessionStorage.removeItem(key);
      try {
        if (value !== null) sessionStorage.setItem(key, JSON.stringify(value));
      } catch {
        // Then it lasts until a reload.
      }
    },
  };
}

/** For whoever uses this tab next. */
export function forgetDrafts() {
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
}
