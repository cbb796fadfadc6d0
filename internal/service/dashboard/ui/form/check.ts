// Makes JSON of a draft, and notes where that breaks the schema's rules.
import { messageOf } from "../lib/api";
import { asNumber, asText, display, type Json, type JsonObject, member, parse, Raw, stringify } from "../lib/json";
import { breaksPattern } from "./pattern";
import { type Draft, isDraftObject, kindOf, pairsOf, propertiesOf, type Schema, subschema, variantOf } from "./schema";

/** Faults holds a message by the path of its field. */
export type Faults = Map<string, string>;

export interface Place {
  path: string;
  depth: number;
  required: boolean;
}

export const placeIn = (outer: Place, key: string | number, required: boolean): Place => ({
  path: `${outer.path}/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`,
  depth: outer.depth + 1,
  required,
});

/** jsonNumber turns what people type, such as .5, +1 or 007, into JSON without rounding it. */
function jsonNumber(typed: string): string | undefined {
  const [, sign, whole = "", fraction = "", exponent = ""] = /^([+-]?)(\d*)(?:\.(\d*))?([eE][+-]?\d+)?$/.exec(typed.trim()) ?? [];
  if (!whole && !fraction) return undefined;
  return `${sign === "-" ? "-" : ""}${whole.replace(/^0+/, "") || "0"}${fraction && "."}${fraction}${exponent}`;
}

function numberFault(value: number, { type, keywords }: Schema): string | undefined {
  const breaks = (keyword: string, test: (limit: number) => boolean, words: string) => {
    const limit = asNumber(keywords[keyword]);
    return limit !== undefined && test(limit) ? `It must be ${words} ${display(keywords[keyword])}.` : undefined;
  };
  if (type === "integer" && !Number.isInteger(value)) return "It must be a whole number.";
  return (
    breaks("minimum", (limit) => value < limit, "at least") ??
    breaks("exclusiveMinimum", (limit) => value <= limit, "above") ??
    breaks("maximum", (limit) => value > limit, "at most") ??
    breaks("exclusiveMaximum", (limit) => value >= limit, "below") ??
    breaks("multipleOf", (limit) => Math.abs(value / limit - Math.round(value / limit)) > 1e-9, "a multiple of")
  );
}

function sizeFault(size: number, least: Json | undefined, most: Json | undefined, unit: string): string | undefined {
  if (size < (asNumber(least) ?? 0)) return `It needs ${display(least)} or more ${unit}.`;
  if (size > (asNumber(most) ?? Infinity)) return `It may have ${display(most)} ${unit} at most.`;
  return undefined;
}

function textFault(text: string, { keywords }: Schema): string | undefined {
  const pattern = asText(keywords.pattern);
  if (breaksPattern(text, pattern)) return `It must match ${pattern}.`;
  return sizeFault([...text].length, keywords.minLength, keywords.maxLength, "characters");
}

function listFault(items: Json[], { keywords }: Schema): string | undefined {
  if (keywords.uniqueItems === true && new Set(items.map((item) => stringify(item))).size < items.length) return "It has an item twice.";
  return sizeFault(items.length, keywords.minItems, keywords.maxItems, "items");
}

function checkMap(schema: Schema, draft: Draft, place: Place, faults: Faults): JsonObject {
  const members = new Map<string, Json | undefined>();
  const values = subschema(schema, schema.keywords.additionalProperties);
  pairsOf(draft).forEach(([name, value], i) => {
    if (name === "" || members.has(name)) faults.set(place.path, name ? `It has ${name} twice.` : "Each entry needs a name.");
    members.set(name, check(values, value, placeIn(place, i, true), faults));
  });
  return Object.fromEntries(members);
}

/** check returns undefined for a value that is left out. Text that is no valid number or JSON stays as a string. */
export function check(schema: Schema, draft: Draft, place: Place, faults: Faults): Json | undefined {
  const note = (fault: string | undefined) => fault && faults.set(place.path, fault);
  const kind = kindOf(schema, draft, place.depth);
  if (draft === undefined) {
    if (!place.required) return undefined;
    if (schema.choices?.length === 1) return schema.choices[0]?.value;
    if (kind !== "object" && kind !== "variant") {
      note("This is required.");
      return undefined;
    }
  }
  switch (kind) {
    case "choice":
      return draft as Json;
    case "text":
      note(textFault(asText(draft), schema));
      return asText(draft);
    case "number": {
      const text = jsonNumber(stringify(draft));
      note(text === undefined ? "It must be a number." : numberFault(Number(text), schema));
      return text === undefined ? stringify(draft) : new Raw(text);
    }
    case "variant": {
      const { index, value } = variantOf(schema, draft, place.depth);
      return check(subschema(schema, schema.variants?.[index]), value, { ...place, depth: place.depth + 1 }, faults);
    }
    case "list": {
      const itemSchema = subschema(schema, schema.keywords.items);
      const items = (draft as Draft[]).map((item, i) => check(itemSchema, item, placeIn(place, i, true), faults) ?? null);
      note(listFault(items, schema));
      return items;
    }
    case "object": {
      const object = isDraftObject(draft) ? draft : {};
      const members = propertiesOf(schema, object).map(
        ({ name, schema: property, required }) => [name, check(property, member(object, name), placeIn(place, name, required), faults)] as const,
      );
      return Object.fromEntries(members.filter(([, value]) => value !== undefined));
    }
    case "map":
      return checkMap(schema, draft, place, faults);
    case "json":
      try {
        return parse(stringify(draft));
      } catch (error) {
        note(`It is not valid JSON: ${messageOf(error)}`);
        return stringify(draft);
      }
  }
}
