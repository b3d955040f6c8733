/** What a variant's tensors mean, which their shapes do not tell. */
import * as z from "zod";
import { count, name } from "./values.ts";

export const semanticsSchema = z.strictObject({
  input: z.strictObject({
    layout: name.optional().describe("Such as nchw"),
    color_space: name.optional().describe("Such as rgb"),
    normalization: name.optional().describe("Such as imagenet"),
    width: count.optional(),
    height: count.optional(),
  }).optional(),
  outputs: z.array(z.strictObject({
    kind: z.enum(["detections", "keypoints", "depth", "classification", "segmentation", "text", "opaque"]),
    labels: z.array(z.string()).optional().describe("In the order of the model's class numbers"),
    coordinates: z.enum(["normalized", "input_pixels", "source_pixels", "meters"]).optional(),
    unit: z.enum(["none", "probability", "logits", "meters", "millimeters", "inverse_depth"]).optional(),
    layout: name.optional().describe("Such as xyxy"),
  })).optional().describe("In the order of the model's outputs"),
});

export type Semantics = z.output<typeof semanticsSchema>;
