import { inspect } from "node:util";
import { note } from "./journal.mjs";

/**
 * A reporter for node:test. A case that is skipped counts as failed.
 * @param {AsyncIterable<{type: string, data: any}>} events
 * @returns {AsyncGenerator<string>}
 */
export default async function* report(events) {
  for await (const { type, data } of events) {
    if (type === "test:pass") {
      note({ test: data.name, milliseconds: data.details.duration_ms, failure: data.skip || data.todo ? "it was skipped" : "" });
    } else if (type === "test:fail") {
      note({ test: data.name, milliseconds: data.details.duration_ms, failure: inspect(data.details.error.cause ?? data.details.error, { maxStringLength: 2000 }) });
    } else if (type === "test:diagnostic" && data.message.startsWith("Error")) {
      yield data.message + "\n";
    }
  }
}
