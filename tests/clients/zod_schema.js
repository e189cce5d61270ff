// The zod side of test_generated_schemas.py: the same order as its Pydantic model.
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
  hostname: z.hostname(),
  phone: z.e164(),
  base64: z.base64(),
  prefixed: z.string().startsWith("A-"),
}).partial();

/** @param {"draft-2020-12" | "draft-7"} target */
export function schemas(target) {
  return {
    order: z.toJSONSchema(Order, { target, io: "input" }),
    formats: z.toJSONSchema(Formats, { target, io: "input" }),
  };
}
