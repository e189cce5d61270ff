// The zod side of generated_schemas.py. Its order is the same as the Pydantic model there.
import * as z from "zod";

const Part = z.object({
  name: z.string(),
  get parts() {
    return z.array(Part).optional();
  },
});

const Order = z.strictObject({
  quantity: z.int().min(1).max(10),
  sku: z.string().regex(/^[A-Z]{3}-\d+$/).optional(),
  speed: z.enum(["slow", "fast"]).default("slow"),
  address: z.object({ city: z.string().min(2) }).nullable().optional(),
  payment: z
    .discriminatedUnion("kind", [
      z.object({ kind: z.literal("card"), last4: z.string() }),
      z.object({ kind: z.literal("cash") }),
    ])
    .optional(),
  point: z.tuple([z.number(), z.number()]).optional(),
  counts: z.record(z.string(), z.int()).optional(),
  id: z.uuid().optional(),
  at: z.iso.datetime().optional(),
  part: Part.optional(),
});

const Formats = z.object({
  email: z.email(),
  url: z.url(),
  ipv4: z.ipv4(),
  ipv6: z.ipv6(),
  date: z.iso.date(),
  time: z.iso.time(),
  duration: z.iso.duration(),
  emoji: z.emoji(),
  hostname: z.hostname(),
  phone: z.e164(),
  base64: z.base64(),
  prefixed: z.string().startsWith("A-"),
}).partial();

const Either = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("card"), last4: z.string(), "holder[name]": z.string().optional() }),
  z.object({ kind: z.literal("cash"), amount: z.number().positive() }),
]);

const Tree = z.object({
  $name: z.string(),
  get children() {
    return z.array(Tree);
  },
});

/** @param {"draft-2020-12" | "draft-7" | "draft-4"} target */
export function schemas(target) {
  return {
    order: z.toJSONSchema(Order, { target, io: "input" }),
    either: z.toJSONSchema(Either, { target, io: "input" }),
    both: z.toJSONSchema(z.intersection(Either, z.object({ id: z.int() })), { target, io: "input" }),
    tree: z.toJSONSchema(Tree, { target, io: "input" }),
    formats: z.toJSONSchema(Formats, { target, io: "input" }),
  };
}
