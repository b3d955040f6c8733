/** Kinds of value that several parts of the config share. */
import * as z from "zod";

/** A day: beyond any contract, and well inside what a timer can wait for. */
const MAX_MS = 86_400_000;

export const milliseconds = z.number().positive().max(MAX_MS);
export const microseconds = z.number().min(0).max(MAX_MS * 1000);
export const count = z.int().min(1);
export const name = z.string().min(1).max(255);
