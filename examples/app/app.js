// Answers the app tool `offer_choice`. A real app would get its token from its own backend.

/** @typedef {{question: string, options: string[]}} Choice */
/** @typedef {{result: unknown} | {error: string}} Answer */

const form = /** @type {HTMLFormElement} */ (document.querySelector("form"));
const connectButton = /** @type {HTMLButtonElement} */ (form.querySelector("button"));
const statusLine = /** @type {HTMLElement} */ (document.querySelector("#status"));
const questions = /** @type {HTMLElement} */ (document.querySelector("#questions"));

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const url = new URL("/v1/app", form.gateway.value);
  url.searchParams.set("token", form.token.value.trim());
  connect(url);
});

/** @param {URL} url */
function connect(url) {
  const socket = new WebSocket(url);
  /** @type {Map<string, HTMLElement>} */
  const waiting = new Map();
  connectButton.disabled = true;

  /** @param {string} callId */
  function dismiss(callId) {
    waiting.get(callId)?.remove();
    waiting.delete(callId);
  }

  socket.addEventListener("open", () => (statusLine.textContent = "Connected."));

  socket.addEventListener("message", ({ data }) => {
    const frame = JSON.parse(data);
    /** @param {Answer} answer */
    const reply = (answer) => {
      socket.send(JSON.stringify({ type: "tool_result", call_id: frame.call_id, ...answer }));
      dismiss(frame.call_id);
    };
    if (frame.type === "tool_cancel") {
      dismiss(frame.call_id);
    } else if (frame.type === "tool_call" && frame.tool === "offer_choice") {
      waiting.set(frame.call_id, questions.appendChild(renderChoice(frame.arguments, reply)));
    } else if (frame.type === "tool_call" && !frame.action_only) {
      reply({ error: `This page has no tool ${frame.tool}.` });
    }
  });

  socket.addEventListener("close", ({ reason }) => {
    // The gateway has ended these calls, so no later socket can answer them.
    questions.replaceChildren();
    connectButton.disabled = false;
    // A browser does not tell a page why a handshake was refused.
    statusLine.textContent = `Not connected. ${reason || "Check the gateway and the token."}`;
  });
}

/**
 * A model wrote the arguments, so they are shown as text and never as HTML.
 * @param {Choice} choice
 * @param {(answer: Answer) => void} reply
 */
function renderChoice({ question, options }, reply) {
  /** @type {(textContent: string, answer: Answer) => HTMLElement} */
  const button = (textContent, answer) =>
    Object.assign(document.createElement("button"), { textContent, onclick: () => reply(answer) });

  const group = document.createElement("fieldset");
  group.append(
    Object.assign(document.createElement("legend"), { textContent: question }),
    ...options.map((option) => button(option, { result: { chosen: option } })),
    button("Skip", { error: "The person skipped the question." }),
  );
  return group;
}
