// Renders /openapi.json as a reference. Its text only ever enters the page as text nodes.

/**
 * @typedef {{
 *   $ref?: string, allOf?: Schema[], oneOf?: Schema[], anyOf?: Schema[],
 *   type?: string | string[], format?: string, description?: string, pattern?: string,
 *   properties?: Record<string, Schema>, required?: string[], items?: Schema,
 *   additionalProperties?: Schema | boolean, enum?: unknown[], const?: unknown, default?: unknown,
 *   minimum?: number, maximum?: number, minLength?: number, maxLength?: number,
 *   minItems?: number, maxItems?: number, minProperties?: number, maxProperties?: number,
 * }} Schema
 * @typedef {{name: string, in: string, required?: boolean, description?: string, schema?: Schema}} Parameter
 * @typedef {{
 *   $ref?: string, description?: string, required?: boolean,
 *   content?: Record<string, {schema?: Schema}>,
 *   headers?: Record<string, {description?: string, schema?: Schema}>,
 * }} Message
 * @typedef {{
 *   tags?: string[], summary?: string, description?: string, parameters?: Parameter[],
 *   requestBody?: Message, responses?: Record<string, Message>,
 * }} Operation
 * @typedef {Operation & {method: string, path: string, id: string}} Route
 * @typedef {{
 *   info: {title: string, version: string, description?: string},
 *   tags?: {name: string, description?: string}[],
 *   paths: Record<string, Record<string, Operation>>,
 * }} Api
 */

const METHODS = ["get", "post", "put", "patch", "delete"];

/** @type {Api} */
let api;

/**
 * @param {string} selector A tag name, then any classes: `span.method.get`.
 * @param {(Node | string)[]} children
 */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children);
  return element;
}

/** @param {string} href @param {string} selector @param {(Node | string)[]} children */
function link(href, selector, ...children) {
  const element = el(selector, ...children);
  element.setAttribute("href", href);
  return element;
}

/** Text with its Markdown code spans. @param {string} text */
function inline(text) {
  return text.split("`").map((part, index) => (index % 2 ? el("code", part) : part));
}

/** @param {string} [text] */
function paragraphs(text = "") {
  return text.split(/\n\n+|\n(?=[-*] )/).filter(Boolean).map((part) => el("p", ...inline(part)));
}

/**
 * A disclosure that is filled when first opened, so that a recursive schema has an end.
 * @param {string} selector @param {HTMLElement} summary @param {() => Node[]} content
 */
function disclosure(selector, summary, content, open = false) {
  const details = el(selector, summary);
  const fill = () => details.append(el("div.nested", ...content()));
  details.toggleAttribute("open", open);
  if (open) fill();
  else details.addEventListener("toggle", fill, { once: true });
  return details;
}

/** Follows a local `$ref`. Its siblings win. @template {object} T @param {T} node @returns {T} */
function resolve(node) {
  const { $ref, ...siblings } = /** @type {{$ref?: string}} */ (node);
  if (!$ref) return node;
  const target = $ref.split("/").slice(1).reduce((at, key) => at?.[key], /** @type {any} */ (api));
  return resolve({ ...target, ...siblings });
}

/** Folds `$ref`, `allOf` and "this or null" into one schema. @param {Schema} node @returns {Schema} */
function flatten(node) {
  const { allOf = [], oneOf, anyOf, ...own } = resolve(node);
  const choices = (oneOf ?? anyOf ?? []).map(flatten);
  const values = choices.filter((choice) => choice.type !== "null");
  if (values.length === 1) {
    const type = choices.flatMap((choice) => choice.type ?? choice.oneOf?.flatMap((c) => c.type ?? []) ?? "any");
    return { ...values[0], ...own, type };
  }
  const parts = [...allOf.map(flatten), own];
  return Object.assign({}, ...parts, choices.length ? { oneOf: choices } : {}, {
    properties: Object.assign({}, ...parts.map((part) => part.properties)),
    required: parts.flatMap((part) => part.required ?? []),
  });
}

/** The schema of an array's items or of a map's values. @param {Schema} schema */
function member(schema) {
  const inner = schema.items ?? schema.additionalProperties;
  return typeof inner === "object" ? flatten(inner) : undefined;
}

/** @param {Schema} schema @returns {string} */
function typeName(schema, depth = 0) {
  const inner = depth < 2 ? member(schema) : undefined;
  const types = [schema.type ?? schema.oneOf?.map((choice) => typeName(choice, depth + 1)) ?? "any"];
  const names = [...new Set(types.flat())].map((type) => {
    if (!inner || (type !== "array" && type !== "object")) return type;
    return `${type === "array" ? "array" : "map"} of ${typeName(inner, depth + 1)}`;
  });
  return names.join(" or ");
}

/** @param {number | undefined} min @param {number | undefined} max */
function range(min, max, unit = "") {
  if (max === undefined) return min === undefined ? "" : `at least ${min} ${min === 1 ? unit.replace(/s$/, "") : unit}`;
  return min === undefined ? `at most ${max} ${unit}` : `${min} to ${max} ${unit}`;
}

/** @param {Schema} schema */
function limits(schema) {
  const code = (/** @type {unknown} */ value) => `\`${JSON.stringify(value)}\``;
  const values = "const" in schema ? [schema.const] : schema.enum;
  return [
    schema.format?.startsWith("int") ? "" : schema.format,
    range(schema.minimum, schema.maximum),
    range(schema.minLength, schema.maxLength, "characters"),
    range(schema.minItems, schema.maxItems, "items"),
    range(schema.minProperties, schema.maxProperties, "fields"),
    schema.pattern && `matches \`${schema.pattern}\``,
    values?.map(code).join(", "),
    "default" in schema && `default ${code(schema.default)}`,
  ].filter(Boolean);
}

/** One line: the type and its limits. @param {Schema} schema */
function facts(schema) {
  const each = limits(member(schema) ?? {}).join(", ");
  const line = [typeName(schema), ...limits(schema), each && `each: ${each}`];
  return el("div.facts", ...inline(line.filter(Boolean).join(" · ")));
}

/** @param {Schema} schema @returns {boolean} */
function hasFields(schema, depth = 0) {
  if (schema.oneOf || Object.keys(schema.properties ?? {}).length) return true;
  const inner = member(schema);
  return depth < 2 && inner !== undefined && hasFields(inner, depth + 1);
}

/** @param {string} name @param {Schema} node @param {string} [note] @returns {HTMLElement} */
function field(name, node, note) {
  const schema = flatten(node);
  const row = el(
    "div.field",
    el("div", el("code.name", name), note ? el("span.required", note) : ""),
    el("div", facts(schema), ...paragraphs(schema.description)),
  );
  if (hasFields(schema)) row.append(disclosure("details", el("summary", `Inside ${name}`), () => fields(schema)));
  return row;
}

/** @param {Schema} schema @returns {HTMLElement[]} */
function fields(schema) {
  const own = Object.entries(schema.properties ?? {}).map(([name, node]) =>
    field(name, node, schema.required?.includes(name) ? "required" : undefined),
  );
  const choices = (schema.oneOf ?? []).map((choice, index) =>
    el("div", el("h4", index ? "Or" : "Either"), ...paragraphs(choice.description), ...fields(choice)),
  );
  if (own.length || choices.length) return [...own, ...choices];
  const inner = member(schema);
  return inner && hasFields(schema) ? [facts(schema), ...fields(inner)] : [facts(schema)];
}

/** @param {Message} message */
function body(message) {
  return Object.entries(message.content ?? {}).flatMap(([type, { schema }]) => [
    el("div.facts", type),
    ...(schema ? fields(flatten(schema)) : []),
  ]);
}

/** @param {Parameter} parameter */
function parameterRow({ name, schema, description, required, in: place }) {
  return field(name, { ...schema, ...(description && { description }) }, required ? `${place}, required` : place);
}

/** @param {string} status @param {Message} message */
function response(status, message) {
  const success = status.startsWith("2");
  const title = [el(success ? "b.success" : "b.refusal", status), ...inline(message.description ?? "")];
  const headers = Object.entries(message.headers ?? {});
  if (!message.content && !headers.length) return el("div.response", ...title);
  const content = () => [
    ...body(message),
    ...headers.map(([name, header]) => parameterRow({ ...resolve(header), name, in: "header" })),
  ];
  return disclosure("details.response", el("summary", ...title), content, success);
}

/** The refusals are much the same on every route, so they fold into one line. @param {Record<string, Message>} all */
function responses(all) {
  const row = (/** @type {string} */ status) => response(status, resolve(all[status]));
  const successes = Object.keys(all).filter((status) => status.startsWith("2"));
  const refusals = Object.keys(all).filter((status) => !successes.includes(status));
  const summary = el("summary", el("b.refusal", "Refusals"), refusals.join(", "));
  return [...successes.map(row), disclosure("details.response", summary, () => refusals.map(row))];
}

/** @param {Route} route */
function signature({ method, path }) {
  return [el(`span.method.${method}`, method), el("code", path)];
}

/** @param {Route} route */
function operation(route) {
  const article = el("article", el("h3", ...signature(route)));
  article.id = route.id;
  article.append(el("p.purpose", ...inline(route.summary ?? "")), ...paragraphs(route.description));
  if (route.parameters?.length) {
    article.append(el("h4", "Parameters"), ...route.parameters.map(resolve).map(parameterRow));
  }
  if (route.requestBody) {
    const request = resolve(route.requestBody);
    const title = el("h4", request.required ? "Body" : "Body (optional)");
    article.append(title, ...paragraphs(request.description), ...body(request));
  }
  article.append(el("h4", "Responses"), ...responses(route.responses ?? {}));
  return article;
}

/** The routes of each tag, with the tags in the document's order. */
function routesByTag() {
  /** @type {Map<string, Route[]>} */
  const groups = new Map(api.tags?.map(({ name }) => [name, []]));
  for (const [path, item] of Object.entries(api.paths)) {
    for (const method of METHODS.filter((name) => name in item)) {
      const tag = item[method].tags?.[0] ?? "other";
      const id = method + path.replace(/\W+/g, "-").replace(/-$/, "");
      groups.set(tag, [...(groups.get(tag) ?? []), { ...item[method], method, path, id }]);
    }
  }
  return [...groups].filter(([, routes]) => routes.length);
}

/** @param {Element} nav @param {Element} main */
function render(nav, main) {
  main.replaceChildren(
    el("h1", api.info.title),
    el("div.facts", `Version ${api.info.version} · `, link("/openapi.json", "a", "openapi.json")),
    ...paragraphs(api.info.description),
  );
  for (const [tag, routes] of routesByTag()) {
    const about = api.tags?.find(({ name }) => name === tag)?.description;
    const section = el("section", el("h2", tag), ...paragraphs(about), ...routes.map(operation));
    section.id = tag.toLowerCase().replace(/\W+/g, "-");
    main.append(section);
    nav.append(
      link(`#${section.id}`, "a.tag", tag),
      ...routes.map((route) => link(`#${route.id}`, "a", ...signature(route))),
    );
  }
  // The browser looked for the fragment before it existed.
  document.getElementById(location.hash.slice(1))?.scrollIntoView();
}

const [nav, main] = document.querySelectorAll("nav, main");
try {
  const answer = await fetch("/openapi.json");
  if (!answer.ok) throw new Error(`status ${answer.status}`);
  api = await answer.json();
  render(nav, main);
} catch (error) {
  main.replaceChildren(el("p.refusal", `Could not show /openapi.json: ${error}`));
}
