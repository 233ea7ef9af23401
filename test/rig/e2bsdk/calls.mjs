// Notes which of the SDKs' methods have run. It asks V8, and so changes none of them.
import { readFileSync } from "node:fs";
import { Session } from "node:inspector";
import { note } from "./journal.mjs";

const session = new Session();
session.connect();
session.post("Profiler.enable");
session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: false });

/**
 * @param {import("node:inspector").Profiler.ScriptCoverage} script
 * @returns {string[]} each as Class.method
 */
function methodsCalled(script) {
  const classes = [...readFileSync(new URL(script.url), "utf8").matchAll(/^var ([A-Za-z0-9]+)\S* = class/gm)];
  return script.functions.flatMap(({ functionName, ranges: [{ startOffset, count }] }) => {
    const owner = classes.findLast((found) => found.index < startOffset);
    return owner && count > 0 ? [`${owner[1].replace(/Api$/, "")}.${functionName}`] : [];
  });
}

process.on("exit", () => {
  session.post("Profiler.takePreciseCoverage", (error, coverage) => {
    if (error) throw error;
    const sdks = coverage.result.filter(({ url }) => /\/(e2b|code-interpreter)\/dist\/index\.m?js$/.test(url));
    note({ called: sdks.flatMap(methodsCalled) });
  });
});
