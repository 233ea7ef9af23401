import { appendFileSync } from "node:fs";

/**
 * Adds a line to what the Go side reads once Node has ended.
 * @param {{test?: string, milliseconds?: number, failure?: string, dialed?: string, called?: string[]}} record
 * @returns {void}
 */
export function note(record) {
  appendFileSync(String(process.env.RIG_JOURNAL), JSON.stringify(record) + "\n");
}
