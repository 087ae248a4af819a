// The API's documentation, drawn from its OpenAPI document.

import { $, draw, h } from "./dom.js";

const openapi = await (await fetch("openapi.json")).json();

/** Text in which `these` are code. */
const prose = (text = "") =>
  text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

const paragraphs = (text) => text.split("\n\n").map((one) => h("p", {}, prose(one)));

const field = (name, schema, note) =>
  h("li", {}, h("code", {}, name), ": ", ...shape(schema, note));

/** A schema in words, with `note` after its type and before its fields. */
function shape(schema, note = "") {
  if (schema.$ref) return shape(openapi.components.schemas[schema.$ref.split("/").pop()], note);
  if (schema.items) return ["list of ", ...shape(schema.items, note)];
  if (schema.anyOf) {
    const choices = schema.anyOf.filter(({ type }) => type !== "null");
    return choices.flatMap((choice, index) => [index ? "or " : "", ...shape(choice, note)]);
  }
  const values = schema.additionalProperties?.type;
  let type = schema.format === "binary" ? "file" : (schema.enum?.join(" or ") ?? schema.type);
  if (values) type = `${values} for each name`;
  const fields = Object.entries(schema.properties ?? {}).map(([name, inner]) =>
    field(name, inner, inner.description),
  );
  const said = h("span", { class: "quiet" }, ...prose(note && ` – ${note}`));
  return [type, said, fields.length ? h("ul", {}, ...fields) : ""];
}

const part = (title, items) =>
  items.length ? [h("h3", {}, title), h("ul", {}, ...items)] : [];

const bodies = (body) =>
  Object.entries(body?.content ?? {}).map(([type, { schema }]) => field(type, schema));

function section(method, path, { description, parameters = [], requestBody, responses }) {
  return h(
    "section",
    {},
    h("h2", {}, `${method.toUpperCase()} ${path}`),
    paragraphs(description),
    responses["403"] && h("p", { class: "tip" }, responses["403"].description),
    ...part("Parameters", parameters.map((one) => field(one.name, one.schema, one.description))),
    ...part("Body", bodies(requestBody)),
    ...part("Answer", bodies(responses["200"])),
  );
}

const operations = Object.entries(openapi.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, operation]) => section(method, path, operation)),
);
const refusal = shape(openapi.components.schemas.Refusal);
draw($("about"), paragraphs(openapi.info.description));
draw($("operations"), [operations, h("section", {}, h("h2", {}, "Refusals"), refusal)]);
