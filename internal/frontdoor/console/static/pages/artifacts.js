import { button, confirmed } from "../actions.js";
import { download, send } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, oneLine, words } from "../format.js";
import { empty, heading, liveList, sandboxLink, table, when } from "../widgets.js";

/**
 * @param {HTMLElement} view
 * @param {AbortSignal} signal
 */
export function artifactsPage(view, signal) {
  const nameOf = (/** @type {Artifact} */ artifact) => oneLine(artifact.filename) || "unnamed";

  /** @param {Artifact} artifact */
  async function remove(artifact) {
    if (!(await confirmed(`Delete ${nameOf(artifact)}?`, "This can't be undone.", "Delete"))) return;
    await send("DELETE", `artifacts/${artifact.artifact_id}`);
    await all.refresh();
  }

  /** @type {import("../widgets.js").ListView<Artifact>} */
  const rows = table({
    Name: (artifact) => [h("span", { class: "name" }, nameOf(artifact)), h("div", { class: "hint", title: artifact.sha256 }, `${artifact.media_type} · sha256 ${artifact.sha256.slice(0, 12)}`)],
    Size: (artifact) => bytes(artifact.size_bytes),
    Origin: (artifact) => h("span", {}, `${words(artifact.origin)} `, sandboxLink(artifact.sandbox_id)),
    Created: (artifact) => when(artifact.created_at),
    Expires: (artifact) => (artifact.expires_at ? when(artifact.expires_at) : "Never"),
    Actions: (artifact) => [
      button("Download", () => download(`artifacts/${artifact.artifact_id}/content`), { class: "quiet", "aria-label": `Download ${nameOf(artifact)}` }),
      button("Delete", () => remove(artifact), { class: "quiet", "aria-label": `Delete ${nameOf(artifact)}` }),
    ],
  });
  const all = liveList(signal, {
    path: () => "artifacts?order=newest", view: rows, interval: 5000,
    ifEmpty: empty("There are no artifacts", "Export one from a sandbox's files, or upload one.", "glovebox artifact upload report.csv"),
  });
  fill(view, heading("Artifacts", "Files that outlive their sandboxes. Treat each as untrusted."), all.element);
}
