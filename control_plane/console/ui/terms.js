// Limits and other terms, between the API's JSON and the words that people read and type.

export const limitsText = (limits) => limits.map((limit) =>
  Object.entries(limit).map(([name, value]) => (value === true ? name : `${name}=${value}`)).join(" ")).join("; ");

// The inverse of `limitsText`. The API judges the names and the values.
export function limitsIn(words) {
  const member = (word) => {
    const [name, value] = word.split(/=(.*)/);
    return [name, value === undefined ? true : /^\d+$/.test(value) && name !== "window" ? Number(value) : value];
  };
  return words.split(/[;\n]/).filter((line) => line.trim())
    .map((line) => Object.fromEntries(line.trim().split(/\s+/).map(member)));
}

function valueText(value) {
  if (Array.isArray(value)) {
    return value.map(valueText).join("; ") || "none";
  }
  return value instanceof Object ? limitsText([value]) : String(value ?? "none");
}

export const membersText = (object) =>
  Object.entries(object).map(([name, value]) => `${name}: ${valueText(value)}`).join(", ");
