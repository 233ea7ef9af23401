// Figures and names, as people read them.

/** @param {number} count */
export function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  const scaled = count / 1024 ** power;
  return `${Number(scaled.toFixed(scaled < 10 ? 1 : 0))} ${units[power]}`;
}

/** @param {number} count */
export function number(count) {
  return count.toLocaleString("en");
}

/** @param {number} millicores */
export function cores(millicores) {
  return `${Number((millicores / 1000).toFixed(2))} ${millicores === 1000 ? "core" : "cores"}`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = milliseconds / 1000;
  if (seconds < 1) return `${Math.round(milliseconds)} ms`;
  if (seconds < 60) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** @param {string} time */
export function relative(time) {
  const ahead = Date.parse(time) - Date.now();
  if (Math.abs(ahead) < 45_000) return "just now";
  const span = duration(Math.max(Math.abs(ahead), 60_000));
  return ahead > 0 ? `in ${span}` : `${span} ago`;
}

/**
 * The end of an id, since those made at about one time begin alike.
 * @param {string} id
 */
export function shortID(id) {
  return id.slice(-8);
}

/**
 * Turns a code such as SANDBOX_EXPORT or file.written into words.
 * @param {string} code
 */
export function words(code) {
  return sentence(code.toLowerCase().replace(/[._]/g, " "));
}

/** @param {string} text */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * A name, which may hold a line break that a page would show as a space.
 * @param {string} text
 */
export function oneLine(text) {
  return text.replaceAll("\n", "\\n").replaceAll("\t", "\\t");
}

/**
 * Arguments, as they would be typed.
 * @param {string[]} argv
 */
export function commandLine(argv) {
  const [program, flag, script] = argv;
  if (argv.length === 3 && (program === "bash" || program === "sh") && flag === "-c" && script) return script;
  return argv.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}
