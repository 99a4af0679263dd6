// The search. The operator applies it, so it means the same as --search on the command line.

import { chosen } from "./link.js";

export const search = () => chosen("q").trim();

export const exactly = (field, value) => `${field}:${/\s/.test(value) ? `"${value}"` : value}`;
