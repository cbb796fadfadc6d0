// A source plugin in AssemblyScript, on the stock Extism PDK.
// Build it with `npm install && npm run build`.
import { Host, LogLevel, Memory } from "@extism/as-pdk";
import { error_set, length } from "@extism/as-pdk/lib/env";
import { member, text } from "./json";

@external("extism:host/user", "http")
declare function http(request: u64, data: u64): u64;

export function wfmcp_abi_v1(): void {}

export function wfmcp_source_list(): i32 {
  return output(`{"tools": [{
    "name": "count",
    "description": "Counts the words of a page.",
    "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
    "annotations": {"readOnlyHint": true}
  }]}`);
}

export function wfmcp_source_call(): i32 {
  const call = Host.inputString();
  if (member(call, "name") != `"count"`) {
    return output(`{"error": {"code": -32602, "message": "unknown tool"}}`);
  }
  const path = member(member(call, "arguments"), "path");
  if (!path.startsWith(`"`)) {
    return error("path must be a string");
  }
  Host.log(LogLevel.Debug, `fetching ${path}`);

  const reply = block(http(Memory.allocateString(`{"url": ${path}}`).offset, 0));
  const failure = member(reply, "error");
  if (failure != "") {
    return output(`{"isError": true, "content": [${text(member(failure, "message"))}]}`);
  }
  const status = member(member(reply, "result"), "status");
  if (status != "200") {
    return error(`the server answered ${status}`);
  }
  const data = member(reply, "data");
  const words = data == "" ? 0 : count(block(u64.parse(data)));
  return output(`{"content": [${text(`"${words} words"`)}], "structuredContent": {"words": ${words}}}`);
}

function count(page: string): i32 {
  let words = 0;
  for (let i = 0; i < page.length; i++) {
    if (page.charCodeAt(i) > 32 && page.charCodeAt(i - 1) <= 32) words++;
  }
  return words;
}

function block(offset: u64): string {
  return new Memory(offset, length(offset)).toString();
}

// Host.outputString would cut text that is not ASCII short.
function output(json: string): i32 {
  Host.outputMemory(Memory.allocateString(json));
  return 0;
}

function error(message: string): i32 {
  error_set(Memory.allocateString(message).offset);
  return 1;
}

// In place of AssemblyScript's abort, an import that the host does not have.
function fail(message: string | null, file: string | null, line: u32, column: u32): void {
  Host.log(LogLevel.Error, `${message ? message : "abort"} at ${file ? file : "?"}:${line}:${column}`);
  unreachable();
}
