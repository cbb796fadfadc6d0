// AssemblyScript has no JSON. The host's is well formed, and values can be
// passed on as they are written, so finding a member is all that it takes.

// member returns the JSON text of an object's member, or "" if there is none.
export function member(object: string, name: string): string {
  let depth = 0;
  let start = 0; // of the current key or value
  let key = "";
  for (let i = 0; i < object.length; i++) {
    const c = object.charAt(i);
    if (c == `"`) {
      for (i++; i < object.length && object.charAt(i) != `"`; i++) {
        if (object.charAt(i) == "\\") i++;
      }
    } else if (c == "{" || c == "[") {
      if (++depth == 1) start = i + 1;
    } else if (depth == 1 && (c == ":" || c == "," || c == "}")) {
      const part = object.slice(start, i).trim();
      if (c != ":" && key == `"${name}"`) return part;
      key = part;
      start = i + 1;
    } else if (c == "}" || c == "]") {
      depth--;
    }
  }
  return "";
}

// text returns MCP text content for a JSON string.
export function text(quoted: string): string {
  return `{"type": "text", "text": ${quoted}}`;
}
