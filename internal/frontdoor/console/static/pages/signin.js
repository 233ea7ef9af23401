import { form } from "../actions.js";
import { credential } from "../api.js";
import { fill, h } from "../dom.js";
import { heading, problem } from "../widgets.js";

/**
 * @param {HTMLElement} view
 * @param {boolean} refused The last credential was.
 * @param {() => void} proceed
 */
export function signInPage(view, refused, proceed) {
  const trouble = problem();
  const key = h("input", { id: "credential", type: "password", autocomplete: "off", required: true, pattern: " *[!-~]+ *", maxlength: "16384" });
  const submit = () => {
    credential.set(key.value.trim());
    proceed();
  };
  fill(trouble, refused && "The server refused that credential. It may have expired, or been revoked.");
  fill(view, form({ class: "card sign-in" }, submit,
    heading("Sign in", "The console can do what your credential can. It is kept only until you close this tab."),
    trouble,
    h("label", { for: "credential" }, "API key, or your identity provider's token"),
    h("div", { class: "row" }, key, h("button", { class: "primary" }, "Sign in")),
    h("p", { class: "hint" }, "An operator makes a key on the server:"),
    h("pre", {}, "glovebox key create --tenant NAME --scope admin")));
  key.focus();
}
