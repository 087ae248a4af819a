// The API's documentation, drawn from its OpenAPI document.

import { $, element } from "./dom.js";

const openapi = await (await fetch("openapi.json")).json();

/** Text in which `these` are code. */
const prose = (text = "") =>
  text.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part));

const field = (name, schema, note) =>
  element("li", {}, element("code", {}, name), ": ", ...shape(schema, note));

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
  const said = element("span", { className: "quiet" }, ...prose(note && ` – ${note}`));
  return [type, said, fields.length ? element("ul", {}, ...fields) : ""];
}

const part = (title, items) =>
  items.length ? [element("h3", {}, title), element("ul", {}, ...items)] : [];

const bodies = (body) =>
  Object.entries(body?.content ?? {}).map(([type, { schema }]) => field(type, schema));

function section(method, path, { description, parameters = [], requestBody, responses }) {
  return element(
    "section",
    {},
    element("h2", {}, `${method.toUpperCase()} ${path}`),
    ...description.split("\n\n").map((text) => element("p", {}, ...prose(text))),
    ...part("Query", parameters.map((one) => field(one.name, one.schema, one.description))),
    ...part("Body", bodies(requestBody)),
    ...part("Answer", bodies(responses["200"])),
  );
}

$("about").append(...prose(openapi.info.description));
for (const [path, operations] of Object.entries(openapi.paths)) {
  for (const [method, operation] of Object.entries(operations)) {
    $("operations").append(section(method, path, operation));
  }
}
const refusal = shape(openapi.components.schemas.Refusal);
$("operations").append(element("section", {}, element("h2", {}, "Refusals"), ...refusal));
